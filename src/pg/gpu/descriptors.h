/*
 * Tells the server of the file descriptors that a GPU's driver keeps open. Otherwise it would open
 * tables up to its own limit, and fail.
 */
#ifndef GPF_DESCRIPTORS_H
#define GPF_DESCRIPTORS_H

/*
 * Whether the server can spare a context's descriptors. It lets other code hold only a third of a
 * process's, and needs some of those itself, to wait on sockets.
 */
bool gpf_can_spare_descriptors(void);

/*
 * These go around a call into the driver. The first closes files to make room, and the second
 * reserves as many descriptors as the call left open.
 */
void gpf_expect_descriptors(void);
void gpf_reserve_new_descriptors(void);

#endif

# Builds cuda/ when nvcc is found. `make NVCC=` builds for the CPU alone.

-- Whether the server has a real GPU to run the scoring tests on.
SELECT EXISTS (SELECT FROM gpuforest_devices WHERE gpu_number IS NOT NULL);

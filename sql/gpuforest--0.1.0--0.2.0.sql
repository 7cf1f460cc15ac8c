\echo Use "ALTER EXTENSION gpuforest UPDATE TO '0.2.0'" to load this file. \quit

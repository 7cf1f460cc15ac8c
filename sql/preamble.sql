-- Assembled by make from the files in sql/. Edit those.

\echo Use "CREATE EXTENSION gpuforest" to load this file. \quit

-- Assembled by make: sql/update.sql, which alters the objects of the previous release, and then
-- the objects that this one adds.

\echo Use "ALTER EXTENSION gpuforest UPDATE" to load this file. \quit

-- Whether the server has a real GPU to run the scoring tests on.
SELECT false;

"""The benchmarks that run in PostgreSQL. bench/sql.py runs them."""

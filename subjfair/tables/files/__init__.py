"""CSV, TSV, Parquet and xlsx files, read and written for the commands."""

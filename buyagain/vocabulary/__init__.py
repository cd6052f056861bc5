"""What shops' own words mean. The words are data, in the TOML files here, and need no training library to read."""

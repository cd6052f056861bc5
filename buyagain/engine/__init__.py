"""History -> features -> probabilities -> basket. Arrays in, arrays out; no I/O and no string ids."""

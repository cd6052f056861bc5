"""Works out which column plays which role, from its name and its values."""

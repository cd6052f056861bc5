"""Every command and every route, on four shops and two stores, each beside a floor from the same run."""

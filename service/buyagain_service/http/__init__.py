"""The HTTP layer around the routes: middleware, authentication, errors and encoding."""

// Starts Swagger UI. Every address is relative to this page, so that it also works behind a proxy's prefix.

const spec = await (await fetch("openapi.json")).json();
spec.servers = [{ url: new URL(".", location.href).href.slice(0, -1) }];

// By default Swagger UI would send the description's address to a validator on another site.
SwaggerUIBundle({ spec, dom_id: "#swagger-ui", deepLinking: true, validatorUrl: null });

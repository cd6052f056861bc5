"""Reads the payloads of Shopify's and WooCommerce's webhooks as events, which `buyagain.store.platforms` applies."""

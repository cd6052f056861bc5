"""Shared checks on a client's responses and a command's result."""

from prometheus_client.parser import text_string_to_metric_families


def bought(client, user_id):
    """Returns the products on offer that the service finds in the customer's history."""
    return {item.product_id for item in client.next_basket(user_id, top=500).items}


def assert_refused(result, *words):
    """The command must have failed without a traceback, and its last line must be an error with all these words."""
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    last = result.stderr.splitlines()[-1]
    assert last.lower().startswith("error: ")
    for word in words:
        assert word in last


def metric(client, name, **labels):
    """Sums the samples of the metric `buyagain_NAME` that have these labels."""
    total = 0
    for family in text_string_to_metric_families(client.metrics()):
        for sample in family.samples:
            if sample.name == f"buyagain_{name}" and labels.items() <= sample.labels.items():
                total += sample.value
    return total


def is_cached(client, user):
    hits = metric(client, "cache_hits_total")
    client.next_basket(user)
    return metric(client, "cache_hits_total") > hits

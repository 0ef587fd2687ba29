"""A config with one credential, `api`, whose placeholder is in the variable KEY."""

SECRET = "sk-made-up-7Qw9eRt4yUi0pZx41"


def config_with(postern, allow=("api.test",), secret=SECRET, **credential):
    postern.env["REAL_KEY"] = secret
    defaults = {"hosts": ["api.test"], "env": "KEY", "source": {"type": "env", "name": "REAL_KEY"}}
    return {"policy": {"allow": list(allow), "credentials": ["api"]},
            "credentials": {"api": defaults | credential}}


def serve_with(postern, **options):
    return postern.serve(**config_with(postern, **options))


def bearer(proxy):
    return {"Authorization": f"Bearer {proxy.env['KEY']}"}


def secret(postern, name, value):
    """A source that reads the value from a variable."""
    postern.env[name] = value
    return {"type": "env", "name": name}


def lent(proxy, origin):
    """Sends a request, and gives the token that the origin got."""
    reply = proxy.get(origin.url, bearer(proxy))
    assert reply.status == 200, reply
    return origin.requests[-1].header("Authorization").removeprefix("Bearer ")


def credential(postern, verb, **options):
    """Runs `postern credential VERB api --json` on a config with these options."""
    config = postern.configure(**config_with(postern, **options))
    return postern.cli("credential", verb, "api", "--json", "-c", config)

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

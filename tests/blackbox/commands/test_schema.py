"""configs/config.schema.json, held to what the loader takes."""

import json
import re

import pytest

from support import need_module
from support.product import REPOSITORY

SCHEMA = json.loads((REPOSITORY / "configs/config.schema.json").read_text())
DEFINITIONS = SCHEMA["$defs"]
STRANGE = "qqqqqqqqqqqq"
ENV = {"type": "env", "name": "KEY"}


def rule(**keys):
    return {"policy": {"allow": [{"host": "a.test", "paths": ["/a"], **keys}]}}


def credential(**keys):
    return {"credentials": {"a": {"hosts": ["a.test"], "source": ENV, **keys}}}


# A config with the given map in the place that each definition describes.
PLACES = {
    "root": lambda it: it,
    "rule": lambda it: rule(**it),
    "budget": lambda it: {"policy": {"budget": it}},
    "credential": lambda it: credential(**it),
    "placeholder_file": lambda it: credential(file=it),
    "path": lambda it: {"sandbox": {"read": it}},
    "aws": lambda it: credential(aws=it),
    "source": lambda it: credential(source=it),
    "parent_proxy": lambda it: {"network": {"parent_proxy": it}},
    "otlp": lambda it: {"audit": {"otlp": it}},
    "control": lambda it: {"daemon": {"control": it}},
    "hook": lambda it: {"hooks": {"approver": it}},
    "ceiling_lists": lambda it: {"ceiling": it},
    "tenant": lambda it: {"tenants": {"a": it}},
    **{name: lambda it, name=name: {name: it}
       for name in ("policy", "network", "sandbox", "audit", "ca", "daemon", "hooks",
                    "kubernetes")},
    **{name: lambda it, name=name: rule(**{name: it})
       for name in ("git", "graphql", "mcp", "llm")},
    **{f"{kind}_source": lambda it, kind=kind: credential(source={"type": kind, **it})
       for kind in DEFINITIONS["source"]["properties"]["type"]["enum"]},
}


def offered(postern, config):
    """The words that the loader offers in place of the strange one."""
    path = postern.work / "probe.json"
    path.write_text(json.dumps(config))
    error = postern.cli("check", "-c", path).stderr
    words = re.search(rf"{STRANGE}.*use one of (.*)", error)
    assert words, error
    return set(words[1].split(", "))


@pytest.fixture
def problems():
    need_module("jsonschema", "python3-jsonschema")
    from jsonschema import Draft202012Validator
    Draft202012Validator.check_schema(SCHEMA)
    validator = Draft202012Validator(SCHEMA)
    return lambda config: [error.message for error in validator.iter_errors(config)]


def test_it_has_exactly_the_keys_and_words_that_the_loader_takes(postern):
    maps = {name: shape for name, shape in {"root": SCHEMA, **DEFINITIONS}.items()
            if "properties" in shape}
    assert set(maps) == set(PLACES)
    for name, shape in maps.items():
        if name != "source":
            assert offered(postern, PLACES[name]({STRANGE: 1})) == set(shape["properties"]), name
        for key, value in shape["properties"].items():
            # A source's own choices are checked after its required keys.
            if "enum" in value and not name.endswith("_source"):
                assert offered(postern, PLACES[name]({key: STRANGE})) == set(value["enum"]), key
    assert offered(postern, {"policy": {"presets": STRANGE}}) == set(DEFINITIONS["preset"]["enum"])


def as_config(document):
    """The config around an excerpt, or None for YAML that is about something else."""
    if not isinstance(document, dict) or {"apiVersion", "openapi", "services"} & set(document):
        return None
    if isinstance(document.get("credentials"), list):
        # A session's policy. It may narrow a credential, which a config can't.
        names = [it["name"] if isinstance(it, dict) else it for it in document["credentials"]]
        return {"policy": {**document, "credentials": names}}
    if "source" in document:
        return credential(**document)
    if {"allow", "ask", "deny", "unlisted", "presets", "budget"} & set(document):
        return {"policy": document}
    return document if set(SCHEMA["properties"]) & set(document) else None


def test_every_config_in_the_docs_and_in_configs_fits_it(problems):
    need_module("yaml", "python3-yaml")
    import yaml
    texts = [(path, block) for path in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")]
             for block in re.findall(r"```yaml\n(.*?)```", path.read_text(), re.S)]
    texts += [(path, path.read_text()) for path in REPOSITORY.glob("configs/**/*.yaml")
              if not {"presets", "helm", "kubernetes"} & set(path.relative_to(REPOSITORY).parts)]
    configs = [(path, config) for path, text in texts for document in yaml.safe_load_all(text)
               if (config := as_config(document))]
    assert len(configs) > 20
    for path in REPOSITORY.glob("configs/presets/*.yaml"):
        preset = yaml.safe_load(path.read_text())
        configs.append((path, {"policy": {key: preset.get(key) for key in ("allow", "deny")}}))
    assert [(path.name, found) for path, config in configs if (found := problems(config))] == []


def test_it_refuses_what_the_loader_refuses(postern, problems):
    for config in ({"polcy": {}}, {"version": 2}, {"policy": {"prompt_timeout": 30}},
                   {"policy": {"allow": [{"methods": ["GET"]}]}}, rule(git=True),
                   {"policy": {"budget": {"upload": "lots"}}}, credential(source="secret"),
                   credential(source={"type": "file"}), {"hooks": {"approver": {}}}):
        path = postern.work / "bad.json"
        path.write_text(json.dumps(config))
        assert postern.cli("check", "-c", path).returncode == 2, config
        assert problems(config), config

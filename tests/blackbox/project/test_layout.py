"""The source keeps the shape that docs/internals/architecture.md describes."""

import re

from support.product import REPOSITORY

LAYERS = {name: (directory, re.findall(r"postern_(\w+)", uses))
          for name, directory, uses in re.findall(r"postern_layer\((\w+) (\S+)\s+USES ([^)]*)\)",
                                                  (REPOSITORY / "CMakeLists.txt").read_text())}


def test_a_layer_links_only_layers_that_it_includes():
    assert len(LAYERS) > 20
    for name, (directory, uses) in LAYERS.items():
        source = "".join(path.read_text() for path in (REPOSITORY / directory).rglob("*.?pp"))
        assert [used for used in uses if f'#include "{LAYERS[used][0]}/' not in source] == [], name


def test_the_architecture_page_has_each_layer():
    page = (REPOSITORY / "docs/internals/architecture.md").read_text()
    assert [directory for directory, _ in LAYERS.values() if f"`{directory}`" not in page] == []
    for path in re.findall(r"`((?:proxy|broker|sandbox-glue|app)/[\w/.]+)`", page):
        assert (REPOSITORY / path).exists(), path

# SPDX-License-Identifier: MIT
"""Checks that each C file includes only its own layer and those that it is built on.

Usage: layers.py FILE...    (from the top of the tree)
"""
import os
import re
import sys

# From the bottom up. Each folder that a "*" matches is a layer of its own, and may not use the
# others that it matches. A public header belongs to the layer that implements it.
KERNEL = [
    ["kmod/compat.h", "kmod/probe.c"],
    ["kmod/core/"],
    ["kmod/*/"],
]
USER = [
    ["lib/base/", "include/mrwatch/base.h", "include/mrwatch/cause.h"],
    ["lib/json/"],
    ["lib/device/"],
    ["lib/monitor/", "include/mrwatch/monitor.h"],
    ["lib/diagnosis/"],
    ["lib/cache/", "include/mrwatch/cache.h", "include/mrwatch/backend.h"],
    ["lib/verbs/", "include/mrwatch/verbs.h"],
    ["adapters/common/", "adapters/preload."],
    ["adapters/registrations/"],
    ["adapters/entries/"],
    ["adapters/verbs/"],
    ["include/mrwatch/libfabric.h"],
    ["adapters/*/"],
    ["tools/common/"],
    ["tools/stat/"],
    ["tools/*/"],
    ["tools/main.c"],
]
# The interface between the two, which is below both.
SHARED = ["include/uapi/", "include/kdreg2/"]

INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')


def layer_of(path):
    """Returns (side, height, name), or None."""
    for side, layers in ("kernel", KERNEL), ("user", USER), ("shared", [SHARED]):
        for height, places in enumerate(layers):
            for place in places:
                found = re.match(re.escape(place).replace(r"\*", "[^/]+"), path)
                if found:
                    return side, height, found[0] if "*" in place else places[0]
    return None


def may_use(user, used):
    if user == used or used[0] == "shared":
        return True
    return user[0] == used[0] and used[1] < user[1]


def resolve(path, quote, name):
    """The file of ours that the compiler would find, or None."""
    folders = [os.path.dirname(path)] if quote == '"' else []
    for folder in folders + [path.split("/")[0], "lib", "include", "include/uapi"]:
        candidate = os.path.normpath(os.path.join(folder, name))
        if os.path.isfile(candidate):
            return candidate
    return None


def findings(path):
    layer = layer_of(path)
    if not layer:
        yield f"{path}: is in no layer; add it to scripts/checks/layers.py"
        return
    with open(path, encoding="utf-8") as source:
        for number, line in enumerate(source, 1):
            include = INCLUDE.match(line)
            header = include and resolve(path, *include.groups())
            if not header:
                continue
            used = layer_of(header)
            if not used or not may_use(layer, used):
                yield f"{path}:{number}: {layer[2]} may not include {header}, which is not below it"


if __name__ == "__main__":
    sys.exit("\n".join(finding for path in sys.argv[1:] for finding in findings(path)) or 0)

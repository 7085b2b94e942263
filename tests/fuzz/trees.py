"""Mutations that keep JSON, TOML and XML well formed, and so get past their parsers."""

import copy
import json
import tomllib
from xml.etree import ElementTree

from .text import CHARACTERS, FLOATS, INTEGERS, LONGEST, NUMBERS

_OTHERS = [None, True, False, "", "A", "1", "a,b", "\ud800", "x" * 300, [], [[]], [1], [1, 2, 3], ["A"], {}, {"A": 1}]


def odd_value(rng):
    return copy.deepcopy(rng.choice(rng.choice([INTEGERS, FLOATS, _OTHERS, _OTHERS, CHARACTERS])))


def places(value):
    """Each container within `value`, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def change_value(rng, document, donor):
    (holder, key), (other, other_key) = (rng.choice(list(places(each))) for each in (document, donor))
    old, borrowed = holder[key], copy.deepcopy(other[other_key])
    action = rng.randrange(8)
    if action == 0:
        del holder[key]
    elif action == 1 and isinstance(holder, dict):
        holder[str(other_key)] = borrowed
    elif action == 1:
        holder.insert(key, borrowed)
    elif action == 2:
        holder[key] = rng.choice([borrowed, [old], [old] * 3, {"A": old}, str(old)])
    else:
        holder[key] = [odd_value(rng)] * len(old) if isinstance(old, list) and action == 3 else odd_value(rng)
    return document


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return "2001-02-03" if value is None else json.dumps(value) if isinstance(value, str | bool) else str(value)


def _mutate_toml(rng, data, donor):
    document = change_value(rng, tomllib.loads(data.decode()), tomllib.loads(donor.decode()))
    return "".join(f"{json.dumps(key)} = {_toml(value)}\n" for key, value in document.items()).encode()


def _mutate_json(rng, data, donor):
    return json.dumps(change_value(rng, json.loads(data), json.loads(donor))).encode()


def _parse_xml(data):
    """Namespaces stay plain attributes, so that they are written back as they were."""
    return ElementTree.fromstring(data.replace(b"xmlns", b"XMLNS").replace(b"xlink:", b"xlink--"))


def _mutate_xml(rng, data, donor):
    root = _parse_xml(data)
    parent, child = rng.choice([(parent, child) for parent in root.iter() for child in parent])
    other, depth = rng.choice(list(_parse_xml(donor).iter())), 1
    action, element = rng.randrange(9), rng.choice([child] * 9 + [root])
    values = [value for each in root.iter() for value in each.attrib.values()]
    if action == 0:
        parent.remove(child)
    elif action == 1:
        rng.choice([parent, child]).append(rng.choice([other, copy.deepcopy(child)]))
    elif action == 2:
        child.tag = other.tag
    elif action == 3:
        element.attrib.update([rng.choice(other.items())])
    elif action == 4:
        del element.attrib[rng.choice(element.keys())]
    elif action == 5:
        depth = rng.choice([2] * 8 + [30, 400, 4000])
        child.text, child.tail = "OPEN" + (child.text or ""), "SHUT" + (child.tail or "")
    else:
        element.set(rng.choice(element.keys()), rng.choice(rng.choice([NUMBERS, values, ["", "true", "false"]])))
    text = ElementTree.tostring(root, "unicode")
    if action == 5:
        start = text.rindex("<", 0, text.index("OPEN"))
        opening = text[start : text.index("OPEN")] + ("<plus/>" if child.tag == "apply" else "")
        text = text[:start] + opening * depth + text[start:].replace("SHUT", f"</{child.tag}>" * depth)
    return text.replace("OPEN", "").replace("XMLNS", "xmlns").replace("xlink--", "xlink:").encode()


def mutate(rng, data, donor):
    """None if `data` is in none of these formats, or lacks the part that was chosen to change."""
    mutation = {b"<": _mutate_xml, b"{": _mutate_json}.get(data[:1], _mutate_toml)
    try:
        return mutation(rng, data, donor if donor[:1] == data[:1] else data)[:LONGEST]
    except (ValueError, LookupError, SyntaxError, RecursionError):
        return None

"""Sphinx's settings. The site's source is the whole checkout, so its links are the checkout's."""

import inspect
import sys
from pathlib import Path

import subjfair as sf

sys.path.insert(0, str(Path(__file__).parent))
import interface

project, release = "subjfair", sf.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/contents"
include_patterns = ["*.md", "docs/**.md", "notebooks/*.ipynb"]
exclude_patterns = [".*", "site", "jupyter_execute"]
html_theme, html_title, html_show_copyright = "furo", "subjfair", False
html_extra_path = ["index.html"]
html_static_path = ["style.css"]
html_css_files = ["style.css"]
myst_heading_anchors = 4
nb_execution_mode = "off"  # The tests run the notebooks.
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]
default_role = "code"


def entry(path, value, listed, *, built_by_users=True):
    if not inspect.isclass(value):
        return f".. autofunction:: {path}"
    inherited = [base for base in value.__mro__[1:] if base in listed]
    own = [name for name, owner, _ in interface.members(value) if owner not in inherited]
    plain = not built_by_users or inspect.isabstract(value) or interface.is_error(value)
    lines = [f".. autoclass:: {path}{'()' * plain}"]
    lines += [f"   :members: {', '.join(own)}"] * bool(own)
    lines += [f"\n   It also has the members of `{base.__name__}`." for base in inherited[:1]]
    return "\n".join(lines)


def fill_reference(app, name, source):
    if name != "docs/api":
        return
    names = list(interface.public_names())
    public = [value for *_, value in names]
    results = interface.result_types(public)
    listed, sections = [*public, *results], {}
    for prefix, own, value in names:
        path = f"{prefix.replace('sf', 'subjfair', 1)}.{own}"
        found = entry(path, value, listed, built_by_users=value is not sf.Rule)
        sections.setdefault(f"`{prefix}`", []).append(found)
    sections["What the calls return"] = [
        entry(f"{cls.__module__}.{cls.__name__}", cls, listed, built_by_users=False)
        for cls in results
    ]
    for title, entries in sections.items():
        source[0] += f"\n## {title}\n\n```{{eval-rst}}\n" + "\n\n".join(entries) + "\n```\n"


def setup(app):
    app.config.add_module_names = False  # The modules of results are not public.
    app.connect("source-read", fill_reference)

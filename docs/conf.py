"""Sphinx's settings for the manual. "The manual" in architecture.md says how to build it.

The source folder is the repository's root, so that a relative link means the same in the site as
in a clone. The hooks at the end supply what Sphinx needs and plain Markdown cannot say.
"""

import re
from importlib.metadata import version as installed_version
from pathlib import Path

import jupytext
from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.ext.napoleon import Config, GoogleDocstring

from beliefgym.models import Simulator

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
LINK = re.compile(r"\]\(([^)#]+)")


def linked_source_files():
    """Return the Python files that a page links to, relative to the root. Each becomes a page."""
    pages = [*ROOT.glob("*.md"), *DOCS.rglob("*.md"), *DOCS.glob("tutorials/*.py")]
    return sorted(
        {
            (page.parent / target).resolve().relative_to(ROOT).as_posix()
            for page in pages
            for target in LINK.findall(page.read_text(encoding="utf-8"))
            if target.endswith(".py") and "://" not in target
        }
    )


project = "beliefgym"
release = installed_version("beliefgym")
extensions = ["myst_parser", "sphinx.ext.autodoc"]

root_doc = "docs/index"
source_suffix = {".md": "markdown", ".py": "markdown", ".rst": "restructuredtext"}
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md", "docs/api/*.rst"]
include_patterns += ["docs/tutorials/*.py", *linked_source_files()]
exclude_patterns = [".*", "build", "runs"]

myst_heading_anchors = 4
myst_enable_extensions = ["dollarmath"]
# Typeset dashes only. Curly quotes would spoil the primes of s' and x'.
smartquotes_action = "D"
highlight_language = "text"

# Docstrings put code between single backticks. This role links it, if it names a listed object.
default_role = "py:obj"
add_function_parentheses = False
toc_object_entries_show_parents = "hide"
maximum_signature_line_length = 88
# The docstrings give types and shapes in words. NumPy's expanded aliases would bury them.
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_mock_imports = ["stable_baselines3"]
autodoc_default_options = {
    "members": True,
    # A class lists what it inherits, except from these bases, which have their own reference.
    "inherited-members": "Belief,Env,Wrapper,VectorEnv,VecEnv,tuple,BaseException",
}
# Napoleon's own "Returns" would take any words before a colon for a type.
GOOGLE_STYLE = Config(
    napoleon_use_param=False,
    napoleon_custom_sections=["Returns", "Yields", ("Attributes", "params_style")],
)

html_theme = "furo"
html_title = f"beliefgym {release}"
html_extra_path = ["site/index.html"]
html_static_path = ["site/style.css"]
html_css_files = ["style.css"]
html_copy_source = False
html_show_copyright = False
# Browsers draw MathML by themselves. The default, MathJax, is loaded from another host.
html_math_renderer = "mathml"


def navigation(index):
    """Return the sidebar's toctrees: one for each section of the index, with its table's pages."""
    trees = []
    for section in index.split("\n## ")[1:]:
        caption = section.partition("\n")[0]
        rows = re.findall(r"^\| \[(.+?)\]\((.+?)\)", section, re.MULTILINE)
        entries = "".join(f"{title} <{target}>\n" for title, target in rows)
        trees.append(f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n")
    return "".join(trees)


def prepare_page(app, name, source):
    """Give the index its navigation, and turn a tutorial or a source file into Markdown."""
    (text,) = source
    if name == root_doc:
        source[0] = text + navigation(text)
    elif name.startswith("docs/tutorials/"):
        notebook = jupytext.reads(text, "py:percent")
        source[0] = "\n\n".join(
            cell.source if cell.cell_type == "markdown" else f"```python\n{cell.source}\n```"
            for cell in notebook.cells
        )
    elif app.env.doc2path(name).suffix == ".py":
        source[0] = f"---\norphan: true\n---\n# `{name}.py`\n\n````python\n{text}````\n"


def convert_docstring(app, kind, name, member, options, lines):
    """Convert a Google-style docstring to reStructuredText.

    The Napoleon extension would take the words before a colon in an attribute's docstring for its
    type, so its parser is called here, and is not told which kind of object it has.
    """
    lines[:] = [*GoogleDocstring(lines, GOOGLE_STYLE, what="object").lines(), ""]


def skip_repeated_member(app, kind, name, member, skip, options):
    """Leave out the members that are described elsewhere.

    A named tuple's fields are in its own docstring. What every model inherits is under `Simulator`,
    which the option "inherited-members" cannot take, because it fails on a protocol.
    """
    is_field = str(getattr(member, "__doc__", "")).startswith("Alias for field number")
    is_inherited = (
        name in vars(Simulator)
        and member is getattr(Simulator, name)
        and app.env.current_document.autodoc_class != "Simulator"
    )
    return True if is_field or is_inherited else None


def write_formula(translator, node):
    """Write a LaTeX formula as MathML."""
    translator.body.append(tex2mathml(node.astext(), as_block=isinstance(node, nodes.math_block)))
    raise nodes.SkipNode


def setup(app):
    app.connect("source-read", prepare_page)
    app.connect("autodoc-process-docstring", convert_docstring)
    app.connect("autodoc-skip-member", skip_repeated_member)
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))

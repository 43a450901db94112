"""The plain copy that every benchmark takes as its ceiling."""

from jinja2 import Template

from codegen.resources import TEMPLATES

COPY_WORKGROUP_SIZES = (64, 128, 256)


def render_copy_shader(workgroup_size: int) -> str:
    source = (TEMPLATES / "wgsl/copy.wgsl.jinja").read_text(encoding="utf-8")
    template: Template = Template(source, keep_trailing_newline=True)
    return template.render(workgroup_size=workgroup_size)

from dataclasses import replace

from codegen.schedule.pointwise import PointwiseSchedule


class TwoVariantSchedule(PointwiseSchedule):
    """The pointwise variant twice, each with some fields replaced. No built-in schedule has two."""

    def __init__(self, *replacements):
        self.replacements = replacements

    def generate_variants(self, spec, target):
        (variant,) = super().generate_variants(spec, target)
        for fields in self.replacements:
            yield replace(variant, **fields)

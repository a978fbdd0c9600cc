"""A Figure that pyplot does not hold, so that it is freed like any other object."""

import io
from typing import Any

from matplotlib import rcParams
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure


class Picture(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        """A style's `savefig.facecolor` would put a dark ground behind text that was coloured for a light one."""
        if not options.get("transparent", rcParams["savefig.transparent"]):
            options.setdefault("facecolor", self.get_facecolor())
        super().savefig(*arguments, **options)

    def png(self, dpi: float) -> bytes:
        """In one pass, where `savefig` would draw everything twice."""
        buffer, own = io.BytesIO(), self.dpi
        self.set_dpi(dpi)
        try:
            FigureCanvasAgg(self).print_png(buffer, metadata={"Software": None})
        finally:
            self.set_dpi(own)
        return buffer.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """A notebook shows plain Figures only once pyplot has been used."""
        return self.png(200), {"width": round(100 * self.get_figwidth())}

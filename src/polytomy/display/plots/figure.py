"""A Figure that pyplot does not hold, so that it is freed like any other object."""

import io

from matplotlib.figure import Figure


class Picture(Figure):
    def png(self, dpi: float) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=dpi, metadata={"Software": None})
        return buffer.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """A notebook shows plain Figures only once pyplot has been used."""
        return self.png(200), {"width": round(100 * self.get_figwidth())}

from polytomy.errors import ConvergenceWarning, PolytomyError

__all__ = ["ConvergenceWarning", "PolytomyError"]

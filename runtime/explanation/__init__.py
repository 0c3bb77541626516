"""An explanation says why a request got its plan. Nothing here runs unless one is asked for."""

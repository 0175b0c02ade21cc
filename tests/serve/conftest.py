from serve.rig import rig

__all__ = ["rig"]

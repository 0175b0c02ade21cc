"""Producers that speak one protocol, and say exactly what a test tells them to."""

import ctypes
from types import SimpleNamespace

new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
rename_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_SetName", ctypes.pythonapi)
)
Deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class Legacy(ctypes.Structure):
    _fields_ = (("tensor", DLTensor), ("context", ctypes.c_void_p), ("deleter", Deleter))


class Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", Deleter),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    )


class DLPackProducer:
    """float32 with null strides, but for what `fields` say. `major=None` gives a legacy capsule."""

    def __init__(self, address, shape, major=1, flags=0, has_deleter=True, **fields):
        self.deletions, self.requests = 0, []
        defaults = {"data": address, "device_type": 1, "ndim": len(shape)}
        defaults |= {"code": 2, "bits": 32, "lanes": 1}
        tensor = DLTensor(shape=(ctypes.c_int64 * len(shape))(*shape), **(defaults | fields))
        deleter = Deleter(self.delete) if has_deleter else Deleter()
        self.name = b"dltensor_versioned" if major else b"dltensor"
        self.managed = (
            Versioned(major=major, flags=flags, deleter=deleter, tensor=tensor)
            if major
            else Legacy(deleter=deleter, tensor=tensor)
        )

    def delete(self, _):
        self.deletions += 1

    def __dlpack__(self, **request):
        self.requests.append(request)
        return new_capsule(ctypes.addressof(self.managed), self.name, None)

    def __dlpack_device__(self):
        return self.managed.tensor.device_type, self.managed.tensor.device_id


def take_managed(capsule):
    """Consumes a versioned capsule. The caller must call the deleter."""
    managed = Versioned.from_address(capsule_pointer(capsule, b"dltensor_versioned"))
    rename_capsule(capsule, USED)
    return managed


USED = b"used_dltensor_versioned"  # A capsule keeps the pointer to its name.


def with_array_interface(fields):
    return SimpleNamespace(__array_interface__=fields)


def with_cuda_interface(address, shape, **fields):
    defaults = {"version": 3, "data": (address, False), "shape": shape, "typestr": "<f4"}
    return SimpleNamespace(__cuda_array_interface__=defaults | fields)

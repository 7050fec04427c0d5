from numba.core import caching

from aml.core.compilation import compile_function


def test_function_compiles_without_writable_cache_directory(monkeypatch):
    def raise_permission_error(self):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", raise_permission_error)
    assert compile_function()(lambda count: count + 1)(2) == 3

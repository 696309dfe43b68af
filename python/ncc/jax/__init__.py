"""The JAX frontend. Users call `ncc.from_jax` and `ncc.to_jax`."""

"""Prints differentiated attention at lengths around every likely tile size."""

print("!s = tensor<f32>\n!i = tensor<i32>")
CASES = [(length, "causal") for length in (1, 15, 17, 63, 64, 65, 129)]
# Late queries' first tiles of keys lie outside their window, and the last ones see no key.
CASES += [(300, "causal window 3"), (130, "causal window 9 offset 70")]
for number, (length, mask) in enumerate(CASES):
    q, k = f"tensor<1x{length}x2x5xf32>", f"tensor<1x{length}x1x5xf32>"
    print(f"""
func.func private @loss{number}(%q: {q}, %k: {k}, %v: {k}, %g: {q}) -> (!s, {q}) {{
  %y, %lse = nc.attention %q, %k, %v {mask}
      : ({q}, {k}, {k}) -> ({q}, tensor<1x2x{length}xf32>) score {{
  ^bb0(%dot: !s, %head: !i, %query: !i, %key: !i):
    nc.yield %dot : !s
  }}
  %weighed = nc.mul %y, %g : {q}
  %sum = nc.reduce sum %weighed axes [0, 1, 2, 3] : {q} -> !s
  return %sum, %y : !s, {q}
}}
func.func @length{length}(%x: {q}, %y: {k}, %z: {k}, %g: {q}) -> ({q}, {q}, {k}, {k}) {{
  // These lie in the arena, which `ncc check` fills with NaN.
  %q = nc.neg %x : {q}
  %k = nc.abs %y : {k}
  %v = nc.neg %z : {k}
  %r:5 = nc.grad @loss{number}(%q, %k, %v, %g) wrt [0, 1, 2]
      : ({q}, {k}, {k}, {q}) -> (!s, {q}, {q}, {k}, {k})
  return %r#1, %r#2, %r#3, %r#4 : {q}, {q}, {k}, {k}
}}""")

"""Prints sums along rows of each length, of ops that give other than zero for two zeros."""

TERMS = {
    "quotient": ("f32", "%t = nc.div %a, %b : {f32}"),
    "root": ("f32", "%m = nc.mul %a, %a : {f32}\n  %t = nc.rsqrt %m : {f32}"),
    "sigmoid": ("f32", "%t = nc.sigmoid %a : {f32}"),
    "at_least": ("f32", "%c = nc.compare ge %a, %b : {f32}\n  %t = nc.convert %c : {i1} -> {f32}"),
    "equal": ("i32", "%c = nc.compare eq %a, %b : {i32}\n  %t = nc.convert %c : {i1} -> {f32}"),
}

for name, (element, term) in TERMS.items():
    for length in range(9, 24):
        types = {each: f"tensor<3x{length}x{each}>" for each in ("f32", "i32", "i1")}
        print(f"""func.func @{name}{length}(%a: {types[element]}, %b: {types[element]})
    -> tensor<3xf32> {{
  {term.format(**types)}
  %sum = nc.reduce sum %t axes [1] : {types["f32"]} -> tensor<3xf32>
  return %sum : tensor<3xf32>
}}""")

// The attributes that make a module a whole model.
// RUN: ncc-opt %s --split-input-file --verify-diagnostics -o /dev/null

// expected-error @below {{the module has format version 2, but this ncc reads only up to 1}}
module attributes {nc.version = 2} {}

// -----

// expected-error @below {{nc.version must be a positive integer}}
module attributes {nc.version = "1"} {}

// -----

// expected-error @below {{nc.config must be a dictionary}}
module attributes {nc.config = 3} {}

// -----

// expected-error @below {{unknown attribute nc.confog}}
module attributes {nc.confog = {}} {}

// -----

// expected-error @below {{nc.role of argument 0 must be "parameter", "state"}}
func.func @f(%x: tensor<f32> {nc.role = "weight"}) {
  return
}

// -----

// expected-error @below {{unknown attribute nc.rol on argument 0}}
func.func @f(%x: tensor<f32> {nc.rol = "state"}) {
  return
}

// -----

// expected-error @below {{nc.default of argument 0 must be a number that its elements can hold}}
func.func @f(%x: tensor<i32> {nc.default = 0.5}) {
  return
}

// -----

// expected-error @below {{nc.default of argument 0 must be}}
func.func @f(%x: tensor<i32> {nc.default = 4, nc.range = array<i64: 0, 4>}) {
  return
}

// -----

// expected-error @below {{nc.range of argument 0 must be array<i64: low, high>}}
func.func @f(%x: tensor<i32> {nc.range = array<i64: 3, 3>}) {
  return
}

// -----

// expected-error @below {{nc.batch_axis of argument 0 must be an axis below 1, but got 1}}
func.func @f(%x: tensor<2xi32> {nc.batch_axis = 1}) {
  return
}

// -----

// expected-error @below {{another axis than the batch axis}}
func.func @f(%x: tensor<2xi32> {nc.batch_axis = 0, nc.time_axis = 0}) {
  return
}

// -----

// expected-error @below {{arguments 0 and 1 are both named 'arg0'}}
func.func @f(%x: tensor<f32>, %y: tensor<f32> {nc.name = "arg0"}) {
  return
}

// -----

// expected-error @below {{results 0 and 1 are both named 'y'}}
func.func @f(%x: tensor<f32>) -> (tensor<f32> {nc.name = "y"}, tensor<f32> {nc.name = "y"}) {
  return %x, %x : tensor<f32>, tensor<f32>
}

// -----

// expected-error @below {{result 'w' replaces the state of that name, so must have its type 'tensor<f32>', but got 'tensor<i32>'}}
func.func @f(%w: tensor<f32> {nc.name = "w", nc.role = "state"}, %i: tensor<i32>)
    -> (tensor<i32> {nc.name = "w"}) {
  return %i : tensor<i32>
}

// -----

// expected-error @below {{nc.kernel must be on a private function}}
func.func @f() attributes {nc.kernel} {
  return
}

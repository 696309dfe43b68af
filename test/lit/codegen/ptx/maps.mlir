// RUN: ncc check %s --target cuda
// RUN: ncc %s --target cuda --entry norm --emit ptx -o - | FileCheck %s

// A warp holds a row in registers: it is loaded once, 16 bytes at a time.
// CHECK-COUNT-3: ld.global.v{{4.b32|2.b64}}
// CHECK-NOT:     ld.global
// CHECK-COUNT-5: shfl.sync.bfly
// CHECK-NOT:     ld.global
// CHECK-COUNT-3: st.global.v{{4.b32|2.b64}}
func.func @norm(%x: tensor<9x384xf32>) -> tensor<9x384xf32> {
  %y = nc.rms_norm %x eps 1.0e-6 : tensor<9x384xf32>
  return %y : tensor<9x384xf32>
}

// Teams of part of a warp, and of a block that loops over a row with a tail.
func.func @softmax(%short: tensor<37x12xf32>, %odd: tensor<5x1001xf32>, %long: tensor<3x20004xf32>)
    -> (tensor<37x12xf32>, tensor<5x1001xf32>, tensor<3x20004xf32>) {
  %0 = nc.softmax %short : tensor<37x12xf32>
  %1 = nc.softmax %odd : tensor<5x1001xf32>
  %2 = nc.softmax %long : tensor<3x20004xf32>
  return %0, %1, %2 : tensor<37x12xf32>, tensor<5x1001xf32>, tensor<3x20004xf32>
}

// Sums of columns, in the loop that computes the rows.
func.func @columns(%x: tensor<203x96xf32>, %wide: tensor<21x13000xf32>)
    -> (tensor<203x96xf32>, tensor<96xf32>, tensor<13000xf32>) {
  %y = nc.rms_norm %x eps 1.0e-6 : tensor<203x96xf32>
  %sums = nc.reduce sum %y axes [0] : tensor<203x96xf32> -> tensor<96xf32>
  %z = nc.rms_norm %wide eps 1.0e-6 : tensor<21x13000xf32>
  %more = nc.reduce sum %z axes [0] : tensor<21x13000xf32> -> tensor<13000xf32>
  return %y, %sums, %more : tensor<203x96xf32>, tensor<96xf32>, tensor<13000xf32>
}

// The sums of the rows get a phase of their own, or one block would do all the work.
func.func @nested(%x: tensor<300x200xf32>) -> tensor<f32> {
  %rows = nc.reduce sum %x axes [1] : tensor<300x200xf32> -> tensor<300xf32>
  %most = nc.reduce max %rows axes [0] : tensor<300xf32> -> tensor<f32>
  return %most : tensor<f32>
}

// The second slice starts at an odd address, and so does each row of the table.
func.func @misaligned(%x: tensor<3x5xf32>, %y: tensor<1x13xf32>) -> (tensor<2x5xf32>, tensor<12xf32>) {
  %0 = nc.slice %x axis 0 from 1 : tensor<3x5xf32> -> tensor<2x5xf32>
  %1 = nc.exp %0 : tensor<2x5xf32>
  %flat = nc.reshape %y : tensor<1x13xf32> -> tensor<13xf32>
  %2 = nc.slice %flat axis 0 from 1 : tensor<13xf32> -> tensor<12xf32>
  %3 = nc.tanh %2 : tensor<12xf32>
  return %1, %3 : tensor<2x5xf32>, tensor<12xf32>
}

// Many ids for each row, more than one search holds, and more columns than a block has threads.
func.func @scatter(%table: tensor<7x6xf32>, %ids: tensor<1500xi32>, %rows: tensor<1500x6xf32>,
                   %wide: tensor<12x1100xf32>, %few: tensor<70xi32>, %terms: tensor<70x1100xf32>)
    -> (tensor<7x6xf32>, tensor<12x1100xf32>) {
  %0 = nc.scatter_add %table, %ids, %rows : tensor<7x6xf32>, tensor<1500xi32>, tensor<1500x6xf32>
  %1 = nc.scatter_add %wide, %few, %terms : tensor<12x1100xf32>, tensor<70xi32>, tensor<70x1100xf32>
  return %0, %1 : tensor<7x6xf32>, tensor<12x1100xf32>
}

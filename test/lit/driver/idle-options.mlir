// An option that can have no effect is refused.
// RUN: not ncc %s --set batch_size=4 -o %t.ncx 2>%t.log
// CHECK: error: --set batch_size=4: no input of {{.*}} has nc.batch_axis, so it has no batch to resize
// RUN: not ncc %s --set micro_batch_size=1 -o %t.ncx 2>>%t.log
// CHECK-NEXT: error: --set micro_batch_size=1: {{.*}} no batch to split
// RUN: not ncc %s --target cuda --arch sm_80 --threads 2 -o %t.ncx 2>>%t.log
// CHECK-NEXT: error: the code of --target cuda does not depend on --threads
// RUN: not ncc bench %s --entry f --target reference --memory-budget 1MB 2>>%t.log
// CHECK-NEXT: error: --target reference never splits the batch
// RUN: not ncc bench %s --entry f --target reference --disable all 2>>%t.log
// CHECK-NEXT: error: --target reference applies no built-in rule
// RUN: not ncc-opt %s --nc-raise=disable=raise-rope,raise-roep 2>>%t.log
// CHECK-NEXT: error: nc-raise has no rule 'raise-roep'; its rules are raise-rms-norm,
// RUN: not ncc-opt %s '--pass-pipeline=builtin.module(nc-inline,nc-fuse{disable=in-place})' 2>>%t.log
// CHECK-NEXT: error: nc-fuse has no rule 'in-place'
// RUN: not ncc-opt %s --nc-peel-attention=disable=all 2>>%t.log
// CHECK-NEXT: error: nc-peel-attention has no rules to disable
// RUN: not ncc-opt %s --nc-split-batch=micro-batch=-2 2>>%t.log
// CHECK-NEXT: error: micro-batch of nc-split-batch must be from 0 to 2147483647, but is -2
// RUN: not ncc-opt %s --nc-split-sums=threads=0 2>>%t.log
// CHECK-NEXT: error: threads of nc-split-sums must be from 1 to
// RUN: not ncc-opt %s --rule-remarks 2>>%t.log
// CHECK-NEXT: error: --rule-remarks needs --rules
// RUN: FileCheck %s < %t.log

// Where they do have one, they are taken.
// RUN: ncc check %s --target reference --memory-budget 1MB --disable all
// RUN: ncc bench %s --entry f --steps 1 --target reference --rules %S/Inputs/rules.pdll --disable Doubling

func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = nc.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}

module attributes {nc.config = {
    batch_size = 128 : i64,
    beta1 = 9.000000e-01 : f64,
    beta2 = 0.94999999999999996 : f64,
    bos_token_id,
    d_ff,
    d_model = 128 : i64,
    dtype = "f32",
    epsilon = 1.000000e-08 : f64,
    ffn_type = "relu2",
    grad_clip_norm = 1.000000e+00 : f64,
    learning_rate = 2.000000e-02 : f64,
    logit_softcap = 3.000000e+01 : f64,
    mask_documents = false,
    max_seq_len = 64 : i64,
    micro_batch_size,
    min_lr_ratio = 1.000000e-01 : f64,
    model = "nanochat-jax",
    muon_momentum = 0.94999999999999996 : f64,
    muon_nesterov = true,
    muon_ns_steps = 5 : i64,
    muon_weight_decay = 1.000000e-02 : f64,
    n_global_tokens = 1 : i64,
    n_heads = 4 : i64,
    n_kv_heads = 4 : i64,
    n_layers = 4 : i64,
    norm_eps = 9.9999999999999995E-7 : f64,
    optimizer = "muon",
    output_logits_scale,
    qk_scale_factor = 1.200000e+00 : f64,
    rope_base = 1.000000e+05 : f64,
    sliding_window_size,
    tie_embeddings = false,
    total_steps = 2000 : i64,
    use_per_layer_scalars = true,
    use_qk_norm = true,
    use_smear = true,
    use_value_embeddings = true,
    vocab_size = 256 : i64,
    warmup_steps = 0 : i64,
    weight_decay = 1.000000e-01 : f64}, nc.version = 1 : i64} {
  func.func private @normal(
      %arg0: tensor<i32>,
      %arg1: tensor<i32>,
      %arg2: tensor<f32>) -> tensor<256x128xf32> {
    %0 = nc.random %arg0, %arg1 : tensor<i32>, tensor<i32> -> tensor<256x128xf32>  // models/Initializers.cpp:21
    %1 = nc.log %0 : tensor<256x128xf32>  // models/Initializers.cpp:21
    %2 = nc.constant dense<-2.000000e+00> : tensor<256x128xf32>  // models/Initializers.cpp:21
    %3 = nc.mul %2, %1 : tensor<256x128xf32>  // models/Initializers.cpp:21
    %4 = nc.sqrt %3 : tensor<256x128xf32>  // models/Initializers.cpp:21
    %5 = nc.constant dense<1> : tensor<i32>  // models/Initializers.cpp:22
    %6 = nc.add %arg1, %5 : tensor<i32>  // models/Initializers.cpp:22
    %7 = nc.random %arg0, %6 : tensor<i32>, tensor<i32> -> tensor<256x128xf32>  // models/Initializers.cpp:22
    %8 = nc.constant dense<6.28318548> : tensor<256x128xf32>  // models/Initializers.cpp:22
    %9 = nc.mul %8, %7 : tensor<256x128xf32>  // models/Initializers.cpp:22
    %10 = nc.cos %9 : tensor<256x128xf32>  // models/Initializers.cpp:23
    %11 = nc.mul %4, %10 : tensor<256x128xf32>  // models/Initializers.cpp:23
    %12 = nc.broadcast %arg2 axes [] : tensor<f32> -> tensor<256x128xf32>  // models/Initializers.cpp:23
    %13 = nc.mul %11, %12 : tensor<256x128xf32>  // models/Initializers.cpp:23
    return %13 : tensor<256x128xf32>
  }
  func.func private @truncated_normal(
      %arg0: tensor<i32>,
      %arg1: tensor<i32>,
      %arg2: tensor<f32>) -> tensor<128x256xf32> {
    %0 = nc.random %arg0, %arg1 : tensor<i32>, tensor<i32> -> tensor<128x256xf32>  // models/Initializers.cpp:30
    %1 = nc.constant dense<2.000000e+00> : tensor<128x256xf32>  // models/Initializers.cpp:30
    %2 = nc.mul %1, %0 : tensor<128x256xf32>  // models/Initializers.cpp:30
    %3 = nc.constant dense<1.000000e+00> : tensor<128x256xf32>  // models/Initializers.cpp:30
    %4 = nc.sub %2, %3 : tensor<128x256xf32>  // models/Initializers.cpp:30
    %5 = nc.constant dense<0.954499721> : tensor<128x256xf32>  // models/Initializers.cpp:30
    %6 = nc.mul %4, %5 : tensor<128x256xf32>  // models/Initializers.cpp:30
    %7 = nc.mul %6, %6 : tensor<128x256xf32>  // models/Initializers.cpp:32
    %8 = nc.constant dense<4.000000e-01> : tensor<128x256xf32>  // models/Initializers.cpp:33
    %9 = nc.mul %8, %7 : tensor<128x256xf32>  // models/Initializers.cpp:33
    %10 = nc.constant dense<2.320000e-01> : tensor<128x256xf32>  // models/Initializers.cpp:33
    %11 = nc.add %10, %9 : tensor<128x256xf32>  // models/Initializers.cpp:33
    %12 = nc.mul %7, %11 : tensor<128x256xf32>  // models/Initializers.cpp:33
    %13 = nc.constant dense<0.886226952> : tensor<128x256xf32>  // models/Initializers.cpp:33
    %14 = nc.add %13, %12 : tensor<128x256xf32>  // models/Initializers.cpp:33
    %15 = nc.mul %6, %14 : tensor<128x256xf32>  // models/Initializers.cpp:33
    %16 = nc.erf %15 : tensor<128x256xf32>  // models/Initializers.cpp:35
    %17 = nc.sub %16, %6 : tensor<128x256xf32>  // models/Initializers.cpp:35
    %18 = nc.mul %15, %15 : tensor<128x256xf32>  // models/Initializers.cpp:36
    %19 = nc.exp %18 : tensor<128x256xf32>  // models/Initializers.cpp:36
    %20 = nc.constant dense<0.886226952> : tensor<128x256xf32>  // models/Initializers.cpp:36
    %21 = nc.mul %20, %19 : tensor<128x256xf32>  // models/Initializers.cpp:36
    %22 = nc.mul %17, %21 : tensor<128x256xf32>  // models/Initializers.cpp:36
    %23 = nc.sub %15, %22 : tensor<128x256xf32>  // models/Initializers.cpp:36
    %24 = nc.erf %23 : tensor<128x256xf32>  // models/Initializers.cpp:35
    %25 = nc.sub %24, %6 : tensor<128x256xf32>  // models/Initializers.cpp:35
    %26 = nc.mul %23, %23 : tensor<128x256xf32>  // models/Initializers.cpp:36
    %27 = nc.exp %26 : tensor<128x256xf32>  // models/Initializers.cpp:36
    %28 = nc.constant dense<0.886226952> : tensor<128x256xf32>  // models/Initializers.cpp:36
    %29 = nc.mul %28, %27 : tensor<128x256xf32>  // models/Initializers.cpp:36
    %30 = nc.mul %25, %29 : tensor<128x256xf32>  // models/Initializers.cpp:36
    %31 = nc.sub %23, %30 : tensor<128x256xf32>  // models/Initializers.cpp:36
    %32 = nc.erf %31 : tensor<128x256xf32>  // models/Initializers.cpp:35
    %33 = nc.sub %32, %6 : tensor<128x256xf32>  // models/Initializers.cpp:35
    %34 = nc.mul %31, %31 : tensor<128x256xf32>  // models/Initializers.cpp:36
    %35 = nc.exp %34 : tensor<128x256xf32>  // models/Initializers.cpp:36
    %36 = nc.constant dense<0.886226952> : tensor<128x256xf32>  // models/Initializers.cpp:36
    %37 = nc.mul %36, %35 : tensor<128x256xf32>  // models/Initializers.cpp:36
    %38 = nc.mul %33, %37 : tensor<128x256xf32>  // models/Initializers.cpp:36
    %39 = nc.sub %31, %38 : tensor<128x256xf32>  // models/Initializers.cpp:36
    %40 = nc.constant dense<1.60774481> : tensor<f32>  // models/Initializers.cpp:38
    %41 = nc.mul %arg2, %40 : tensor<f32>  // models/Initializers.cpp:38
    %42 = nc.broadcast %41 axes [] : tensor<f32> -> tensor<128x256xf32>  // models/Initializers.cpp:38
    %43 = nc.mul %39, %42 : tensor<128x256xf32>  // models/Initializers.cpp:38
    return %43 : tensor<128x256xf32>
  }
  func.func private @truncated_normal.1(
      %arg0: tensor<i32>,
      %arg1: tensor<i32>,
      %arg2: tensor<f32>) -> tensor<128x128xf32> {
    %0 = nc.random %arg0, %arg1 : tensor<i32>, tensor<i32> -> tensor<128x128xf32>  // models/Initializers.cpp:30
    %1 = nc.constant dense<2.000000e+00> : tensor<128x128xf32>  // models/Initializers.cpp:30
    %2 = nc.mul %1, %0 : tensor<128x128xf32>  // models/Initializers.cpp:30
    %3 = nc.constant dense<1.000000e+00> : tensor<128x128xf32>  // models/Initializers.cpp:30
    %4 = nc.sub %2, %3 : tensor<128x128xf32>  // models/Initializers.cpp:30
    %5 = nc.constant dense<0.954499721> : tensor<128x128xf32>  // models/Initializers.cpp:30
    %6 = nc.mul %4, %5 : tensor<128x128xf32>  // models/Initializers.cpp:30
    %7 = nc.mul %6, %6 : tensor<128x128xf32>  // models/Initializers.cpp:32
    %8 = nc.constant dense<4.000000e-01> : tensor<128x128xf32>  // models/Initializers.cpp:33
    %9 = nc.mul %8, %7 : tensor<128x128xf32>  // models/Initializers.cpp:33
    %10 = nc.constant dense<2.320000e-01> : tensor<128x128xf32>  // models/Initializers.cpp:33
    %11 = nc.add %10, %9 : tensor<128x128xf32>  // models/Initializers.cpp:33
    %12 = nc.mul %7, %11 : tensor<128x128xf32>  // models/Initializers.cpp:33
    %13 = nc.constant dense<0.886226952> : tensor<128x128xf32>  // models/Initializers.cpp:33
    %14 = nc.add %13, %12 : tensor<128x128xf32>  // models/Initializers.cpp:33
    %15 = nc.mul %6, %14 : tensor<128x128xf32>  // models/Initializers.cpp:33
    %16 = nc.erf %15 : tensor<128x128xf32>  // models/Initializers.cpp:35
    %17 = nc.sub %16, %6 : tensor<128x128xf32>  // models/Initializers.cpp:35
    %18 = nc.mul %15, %15 : tensor<128x128xf32>  // models/Initializers.cpp:36
    %19 = nc.exp %18 : tensor<128x128xf32>  // models/Initializers.cpp:36
    %20 = nc.constant dense<0.886226952> : tensor<128x128xf32>  // models/Initializers.cpp:36
    %21 = nc.mul %20, %19 : tensor<128x128xf32>  // models/Initializers.cpp:36
    %22 = nc.mul %17, %21 : tensor<128x128xf32>  // models/Initializers.cpp:36
    %23 = nc.sub %15, %22 : tensor<128x128xf32>  // models/Initializers.cpp:36
    %24 = nc.erf %23 : tensor<128x128xf32>  // models/Initializers.cpp:35
    %25 = nc.sub %24, %6 : tensor<128x128xf32>  // models/Initializers.cpp:35
    %26 = nc.mul %23, %23 : tensor<128x128xf32>  // models/Initializers.cpp:36
    %27 = nc.exp %26 : tensor<128x128xf32>  // models/Initializers.cpp:36
    %28 = nc.constant dense<0.886226952> : tensor<128x128xf32>  // models/Initializers.cpp:36
    %29 = nc.mul %28, %27 : tensor<128x128xf32>  // models/Initializers.cpp:36
    %30 = nc.mul %25, %29 : tensor<128x128xf32>  // models/Initializers.cpp:36
    %31 = nc.sub %23, %30 : tensor<128x128xf32>  // models/Initializers.cpp:36
    %32 = nc.erf %31 : tensor<128x128xf32>  // models/Initializers.cpp:35
    %33 = nc.sub %32, %6 : tensor<128x128xf32>  // models/Initializers.cpp:35
    %34 = nc.mul %31, %31 : tensor<128x128xf32>  // models/Initializers.cpp:36
    %35 = nc.exp %34 : tensor<128x128xf32>  // models/Initializers.cpp:36
    %36 = nc.constant dense<0.886226952> : tensor<128x128xf32>  // models/Initializers.cpp:36
    %37 = nc.mul %36, %35 : tensor<128x128xf32>  // models/Initializers.cpp:36
    %38 = nc.mul %33, %37 : tensor<128x128xf32>  // models/Initializers.cpp:36
    %39 = nc.sub %31, %38 : tensor<128x128xf32>  // models/Initializers.cpp:36
    %40 = nc.constant dense<1.60774481> : tensor<f32>  // models/Initializers.cpp:38
    %41 = nc.mul %arg2, %40 : tensor<f32>  // models/Initializers.cpp:38
    %42 = nc.broadcast %41 axes [] : tensor<f32> -> tensor<128x128xf32>  // models/Initializers.cpp:38
    %43 = nc.mul %39, %42 : tensor<128x128xf32>  // models/Initializers.cpp:38
    return %43 : tensor<128x128xf32>
  }
  func.func private @truncated_normal.2(
      %arg0: tensor<i32>,
      %arg1: tensor<i32>,
      %arg2: tensor<f32>) -> tensor<128x512xf32> {
    %0 = nc.random %arg0, %arg1 : tensor<i32>, tensor<i32> -> tensor<128x512xf32>  // models/Initializers.cpp:30
    %1 = nc.constant dense<2.000000e+00> : tensor<128x512xf32>  // models/Initializers.cpp:30
    %2 = nc.mul %1, %0 : tensor<128x512xf32>  // models/Initializers.cpp:30
    %3 = nc.constant dense<1.000000e+00> : tensor<128x512xf32>  // models/Initializers.cpp:30
    %4 = nc.sub %2, %3 : tensor<128x512xf32>  // models/Initializers.cpp:30
    %5 = nc.constant dense<0.954499721> : tensor<128x512xf32>  // models/Initializers.cpp:30
    %6 = nc.mul %4, %5 : tensor<128x512xf32>  // models/Initializers.cpp:30
    %7 = nc.mul %6, %6 : tensor<128x512xf32>  // models/Initializers.cpp:32
    %8 = nc.constant dense<4.000000e-01> : tensor<128x512xf32>  // models/Initializers.cpp:33
    %9 = nc.mul %8, %7 : tensor<128x512xf32>  // models/Initializers.cpp:33
    %10 = nc.constant dense<2.320000e-01> : tensor<128x512xf32>  // models/Initializers.cpp:33
    %11 = nc.add %10, %9 : tensor<128x512xf32>  // models/Initializers.cpp:33
    %12 = nc.mul %7, %11 : tensor<128x512xf32>  // models/Initializers.cpp:33
    %13 = nc.constant dense<0.886226952> : tensor<128x512xf32>  // models/Initializers.cpp:33
    %14 = nc.add %13, %12 : tensor<128x512xf32>  // models/Initializers.cpp:33
    %15 = nc.mul %6, %14 : tensor<128x512xf32>  // models/Initializers.cpp:33
    %16 = nc.erf %15 : tensor<128x512xf32>  // models/Initializers.cpp:35
    %17 = nc.sub %16, %6 : tensor<128x512xf32>  // models/Initializers.cpp:35
    %18 = nc.mul %15, %15 : tensor<128x512xf32>  // models/Initializers.cpp:36
    %19 = nc.exp %18 : tensor<128x512xf32>  // models/Initializers.cpp:36
    %20 = nc.constant dense<0.886226952> : tensor<128x512xf32>  // models/Initializers.cpp:36
    %21 = nc.mul %20, %19 : tensor<128x512xf32>  // models/Initializers.cpp:36
    %22 = nc.mul %17, %21 : tensor<128x512xf32>  // models/Initializers.cpp:36
    %23 = nc.sub %15, %22 : tensor<128x512xf32>  // models/Initializers.cpp:36
    %24 = nc.erf %23 : tensor<128x512xf32>  // models/Initializers.cpp:35
    %25 = nc.sub %24, %6 : tensor<128x512xf32>  // models/Initializers.cpp:35
    %26 = nc.mul %23, %23 : tensor<128x512xf32>  // models/Initializers.cpp:36
    %27 = nc.exp %26 : tensor<128x512xf32>  // models/Initializers.cpp:36
    %28 = nc.constant dense<0.886226952> : tensor<128x512xf32>  // models/Initializers.cpp:36
    %29 = nc.mul %28, %27 : tensor<128x512xf32>  // models/Initializers.cpp:36
    %30 = nc.mul %25, %29 : tensor<128x512xf32>  // models/Initializers.cpp:36
    %31 = nc.sub %23, %30 : tensor<128x512xf32>  // models/Initializers.cpp:36
    %32 = nc.erf %31 : tensor<128x512xf32>  // models/Initializers.cpp:35
    %33 = nc.sub %32, %6 : tensor<128x512xf32>  // models/Initializers.cpp:35
    %34 = nc.mul %31, %31 : tensor<128x512xf32>  // models/Initializers.cpp:36
    %35 = nc.exp %34 : tensor<128x512xf32>  // models/Initializers.cpp:36
    %36 = nc.constant dense<0.886226952> : tensor<128x512xf32>  // models/Initializers.cpp:36
    %37 = nc.mul %36, %35 : tensor<128x512xf32>  // models/Initializers.cpp:36
    %38 = nc.mul %33, %37 : tensor<128x512xf32>  // models/Initializers.cpp:36
    %39 = nc.sub %31, %38 : tensor<128x512xf32>  // models/Initializers.cpp:36
    %40 = nc.constant dense<1.60774481> : tensor<f32>  // models/Initializers.cpp:38
    %41 = nc.mul %arg2, %40 : tensor<f32>  // models/Initializers.cpp:38
    %42 = nc.broadcast %41 axes [] : tensor<f32> -> tensor<128x512xf32>  // models/Initializers.cpp:38
    %43 = nc.mul %39, %42 : tensor<128x512xf32>  // models/Initializers.cpp:38
    return %43 : tensor<128x512xf32>
  }
  func.func private @truncated_normal.3(
      %arg0: tensor<i32>,
      %arg1: tensor<i32>,
      %arg2: tensor<f32>) -> tensor<512x128xf32> {
    %0 = nc.random %arg0, %arg1 : tensor<i32>, tensor<i32> -> tensor<512x128xf32>  // models/Initializers.cpp:30
    %1 = nc.constant dense<2.000000e+00> : tensor<512x128xf32>  // models/Initializers.cpp:30
    %2 = nc.mul %1, %0 : tensor<512x128xf32>  // models/Initializers.cpp:30
    %3 = nc.constant dense<1.000000e+00> : tensor<512x128xf32>  // models/Initializers.cpp:30
    %4 = nc.sub %2, %3 : tensor<512x128xf32>  // models/Initializers.cpp:30
    %5 = nc.constant dense<0.954499721> : tensor<512x128xf32>  // models/Initializers.cpp:30
    %6 = nc.mul %4, %5 : tensor<512x128xf32>  // models/Initializers.cpp:30
    %7 = nc.mul %6, %6 : tensor<512x128xf32>  // models/Initializers.cpp:32
    %8 = nc.constant dense<4.000000e-01> : tensor<512x128xf32>  // models/Initializers.cpp:33
    %9 = nc.mul %8, %7 : tensor<512x128xf32>  // models/Initializers.cpp:33
    %10 = nc.constant dense<2.320000e-01> : tensor<512x128xf32>  // models/Initializers.cpp:33
    %11 = nc.add %10, %9 : tensor<512x128xf32>  // models/Initializers.cpp:33
    %12 = nc.mul %7, %11 : tensor<512x128xf32>  // models/Initializers.cpp:33
    %13 = nc.constant dense<0.886226952> : tensor<512x128xf32>  // models/Initializers.cpp:33
    %14 = nc.add %13, %12 : tensor<512x128xf32>  // models/Initializers.cpp:33
    %15 = nc.mul %6, %14 : tensor<512x128xf32>  // models/Initializers.cpp:33
    %16 = nc.erf %15 : tensor<512x128xf32>  // models/Initializers.cpp:35
    %17 = nc.sub %16, %6 : tensor<512x128xf32>  // models/Initializers.cpp:35
    %18 = nc.mul %15, %15 : tensor<512x128xf32>  // models/Initializers.cpp:36
    %19 = nc.exp %18 : tensor<512x128xf32>  // models/Initializers.cpp:36
    %20 = nc.constant dense<0.886226952> : tensor<512x128xf32>  // models/Initializers.cpp:36
    %21 = nc.mul %20, %19 : tensor<512x128xf32>  // models/Initializers.cpp:36
    %22 = nc.mul %17, %21 : tensor<512x128xf32>  // models/Initializers.cpp:36
    %23 = nc.sub %15, %22 : tensor<512x128xf32>  // models/Initializers.cpp:36
    %24 = nc.erf %23 : tensor<512x128xf32>  // models/Initializers.cpp:35
    %25 = nc.sub %24, %6 : tensor<512x128xf32>  // models/Initializers.cpp:35
    %26 = nc.mul %23, %23 : tensor<512x128xf32>  // models/Initializers.cpp:36
    %27 = nc.exp %26 : tensor<512x128xf32>  // models/Initializers.cpp:36
    %28 = nc.constant dense<0.886226952> : tensor<512x128xf32>  // models/Initializers.cpp:36
    %29 = nc.mul %28, %27 : tensor<512x128xf32>  // models/Initializers.cpp:36
    %30 = nc.mul %25, %29 : tensor<512x128xf32>  // models/Initializers.cpp:36
    %31 = nc.sub %23, %30 : tensor<512x128xf32>  // models/Initializers.cpp:36
    %32 = nc.erf %31 : tensor<512x128xf32>  // models/Initializers.cpp:35
    %33 = nc.sub %32, %6 : tensor<512x128xf32>  // models/Initializers.cpp:35
    %34 = nc.mul %31, %31 : tensor<512x128xf32>  // models/Initializers.cpp:36
    %35 = nc.exp %34 : tensor<512x128xf32>  // models/Initializers.cpp:36
    %36 = nc.constant dense<0.886226952> : tensor<512x128xf32>  // models/Initializers.cpp:36
    %37 = nc.mul %36, %35 : tensor<512x128xf32>  // models/Initializers.cpp:36
    %38 = nc.mul %33, %37 : tensor<512x128xf32>  // models/Initializers.cpp:36
    %39 = nc.sub %31, %38 : tensor<512x128xf32>  // models/Initializers.cpp:36
    %40 = nc.constant dense<1.60774481> : tensor<f32>  // models/Initializers.cpp:38
    %41 = nc.mul %arg2, %40 : tensor<f32>  // models/Initializers.cpp:38
    %42 = nc.broadcast %41 axes [] : tensor<f32> -> tensor<512x128xf32>  // models/Initializers.cpp:38
    %43 = nc.mul %39, %42 : tensor<512x128xf32>  // models/Initializers.cpp:38
    return %43 : tensor<512x128xf32>
  }
  func.func @init(
      %seed: tensor<i32> {nc.default = 0 : i64, nc.name = "seed", nc.role = "input"}) -> (
      tensor<256x128xf32> {nc.name = "embed.embed.embedding"},
      tensor<256x128xf32> {nc.name = "value_embed.table"},
      tensor<128x256xf32> {nc.name = "lm_head.kernel"},
      tensor<128x128xf32> {nc.name = "layers.0.attention.q_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.0.attention.k_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.0.attention.v_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.0.attention.out_proj.kernel"},
      tensor<128x512xf32> {nc.name = "layers.0.ffn.gate_proj.kernel"},
      tensor<512x128xf32> {nc.name = "layers.0.ffn.down_proj.kernel"},
      tensor<f32> {nc.name = "layers.0.alpha_attn"},
      tensor<f32> {nc.name = "layers.0.alpha_ffn"},
      tensor<128xf32> {nc.name = "layers.0.smear.raw_alpha"},
      tensor<128xf32> {nc.name = "layers.0.backout.raw_beta"},
      tensor<128x128xf32> {nc.name = "layers.1.attention.q_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.1.attention.k_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.1.attention.v_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.1.attention.out_proj.kernel"},
      tensor<128x512xf32> {nc.name = "layers.1.ffn.gate_proj.kernel"},
      tensor<512x128xf32> {nc.name = "layers.1.ffn.down_proj.kernel"},
      tensor<f32> {nc.name = "layers.1.alpha_attn"},
      tensor<f32> {nc.name = "layers.1.alpha_ffn"},
      tensor<128xf32> {nc.name = "layers.1.smear.raw_alpha"},
      tensor<128xf32> {nc.name = "layers.1.backout.raw_beta"},
      tensor<128x128xf32> {nc.name = "layers.2.attention.q_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.2.attention.k_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.2.attention.v_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.2.attention.out_proj.kernel"},
      tensor<128x512xf32> {nc.name = "layers.2.ffn.gate_proj.kernel"},
      tensor<512x128xf32> {nc.name = "layers.2.ffn.down_proj.kernel"},
      tensor<f32> {nc.name = "layers.2.alpha_attn"},
      tensor<f32> {nc.name = "layers.2.alpha_ffn"},
      tensor<128xf32> {nc.name = "layers.2.smear.raw_alpha"},
      tensor<128xf32> {nc.name = "layers.2.backout.raw_beta"},
      tensor<128x128xf32> {nc.name = "layers.3.attention.q_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.3.attention.k_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.3.attention.v_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.3.attention.out_proj.kernel"},
      tensor<128x512xf32> {nc.name = "layers.3.ffn.gate_proj.kernel"},
      tensor<512x128xf32> {nc.name = "layers.3.ffn.down_proj.kernel"},
      tensor<f32> {nc.name = "layers.3.alpha_attn"},
      tensor<f32> {nc.name = "layers.3.alpha_ffn"},
      tensor<128xf32> {nc.name = "layers.3.smear.raw_alpha"},
      tensor<128xf32> {nc.name = "layers.3.backout.raw_beta"}) {
    %0 = nc.constant dense<0> : tensor<i32>  // models/Initializers.cpp:48
    %1 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:52
    %2 = call @normal(%seed, %0, %1) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<256x128xf32>  // models/Initializers.cpp:52
    %3 = nc.constant dense<2> : tensor<i32>  // models/Initializers.cpp:48
    %4 = nc.constant dense<9.99999974E-5> : tensor<f32>  // models/Initializers.cpp:52
    %5 = call @normal(%seed, %3, %4) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<256x128xf32>  // models/Initializers.cpp:52
    %6 = nc.constant dense<4> : tensor<i32>  // models/Initializers.cpp:48
    %7 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:53
    %8 = call @truncated_normal(%seed, %6, %7) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x256xf32>  // models/Initializers.cpp:53
    %9 = nc.constant dense<6> : tensor<i32>  // models/Initializers.cpp:48
    %10 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:53
    %11 = call @truncated_normal.1(%seed, %9, %10) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x128xf32>  // models/Initializers.cpp:53
    %12 = nc.constant dense<8> : tensor<i32>  // models/Initializers.cpp:48
    %13 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:53
    %14 = call @truncated_normal.1(%seed, %12, %13) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x128xf32>  // models/Initializers.cpp:53
    %15 = nc.constant dense<10> : tensor<i32>  // models/Initializers.cpp:48
    %16 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:53
    %17 = call @truncated_normal.1(%seed, %15, %16) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x128xf32>  // models/Initializers.cpp:53
    %18 = nc.constant dense<12> : tensor<i32>  // models/Initializers.cpp:48
    %19 = nc.constant dense<6.250000e-02> : tensor<f32>  // models/Initializers.cpp:53
    %20 = call @truncated_normal.1(%seed, %18, %19) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x128xf32>  // models/Initializers.cpp:53
    %21 = nc.constant dense<14> : tensor<i32>  // models/Initializers.cpp:48
    %22 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:53
    %23 = call @truncated_normal.2(%seed, %21, %22) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x512xf32>  // models/Initializers.cpp:53
    %24 = nc.constant dense<16> : tensor<i32>  // models/Initializers.cpp:48
    %25 = nc.constant dense<3.125000e-02> : tensor<f32>  // models/Initializers.cpp:53
    %26 = call @truncated_normal.3(%seed, %24, %25) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<512x128xf32>  // models/Initializers.cpp:53
    %27 = nc.constant dense<1.000000e+00> : tensor<f32>  // models/Initializers.cpp:43
    %28 = nc.constant dense<1.000000e+00> : tensor<f32>  // models/Initializers.cpp:43
    %29 = nc.constant dense<-1.000000e+01> : tensor<128xf32>  // models/Initializers.cpp:43
    %30 = nc.constant dense<-1.000000e+01> : tensor<128xf32>  // models/Initializers.cpp:43
    %31 = nc.constant dense<26> : tensor<i32>  // models/Initializers.cpp:48
    %32 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:53
    %33 = call @truncated_normal.1(%seed, %31, %32) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x128xf32>  // models/Initializers.cpp:53
    %34 = nc.constant dense<28> : tensor<i32>  // models/Initializers.cpp:48
    %35 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:53
    %36 = call @truncated_normal.1(%seed, %34, %35) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x128xf32>  // models/Initializers.cpp:53
    %37 = nc.constant dense<30> : tensor<i32>  // models/Initializers.cpp:48
    %38 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:53
    %39 = call @truncated_normal.1(%seed, %37, %38) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x128xf32>  // models/Initializers.cpp:53
    %40 = nc.constant dense<32> : tensor<i32>  // models/Initializers.cpp:48
    %41 = nc.constant dense<0.0441941731> : tensor<f32>  // models/Initializers.cpp:53
    %42 = call @truncated_normal.1(%seed, %40, %41) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x128xf32>  // models/Initializers.cpp:53
    %43 = nc.constant dense<34> : tensor<i32>  // models/Initializers.cpp:48
    %44 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:53
    %45 = call @truncated_normal.2(%seed, %43, %44) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x512xf32>  // models/Initializers.cpp:53
    %46 = nc.constant dense<36> : tensor<i32>  // models/Initializers.cpp:48
    %47 = nc.constant dense<0.0220970865> : tensor<f32>  // models/Initializers.cpp:53
    %48 = call @truncated_normal.3(%seed, %46, %47) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<512x128xf32>  // models/Initializers.cpp:53
    %49 = nc.constant dense<1.000000e+00> : tensor<f32>  // models/Initializers.cpp:43
    %50 = nc.constant dense<1.000000e+00> : tensor<f32>  // models/Initializers.cpp:43
    %51 = nc.constant dense<-1.000000e+01> : tensor<128xf32>  // models/Initializers.cpp:43
    %52 = nc.constant dense<-1.000000e+01> : tensor<128xf32>  // models/Initializers.cpp:43
    %53 = nc.constant dense<46> : tensor<i32>  // models/Initializers.cpp:48
    %54 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:53
    %55 = call @truncated_normal.1(%seed, %53, %54) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x128xf32>  // models/Initializers.cpp:53
    %56 = nc.constant dense<48> : tensor<i32>  // models/Initializers.cpp:48
    %57 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:53
    %58 = call @truncated_normal.1(%seed, %56, %57) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x128xf32>  // models/Initializers.cpp:53
    %59 = nc.constant dense<50> : tensor<i32>  // models/Initializers.cpp:48
    %60 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:53
    %61 = call @truncated_normal.1(%seed, %59, %60) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x128xf32>  // models/Initializers.cpp:53
    %62 = nc.constant dense<52> : tensor<i32>  // models/Initializers.cpp:48
    %63 = nc.constant dense<0.0360843912> : tensor<f32>  // models/Initializers.cpp:53
    %64 = call @truncated_normal.1(%seed, %62, %63) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x128xf32>  // models/Initializers.cpp:53
    %65 = nc.constant dense<54> : tensor<i32>  // models/Initializers.cpp:48
    %66 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:53
    %67 = call @truncated_normal.2(%seed, %65, %66) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x512xf32>  // models/Initializers.cpp:53
    %68 = nc.constant dense<56> : tensor<i32>  // models/Initializers.cpp:48
    %69 = nc.constant dense<0.0180421956> : tensor<f32>  // models/Initializers.cpp:53
    %70 = call @truncated_normal.3(%seed, %68, %69) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<512x128xf32>  // models/Initializers.cpp:53
    %71 = nc.constant dense<1.000000e+00> : tensor<f32>  // models/Initializers.cpp:43
    %72 = nc.constant dense<1.000000e+00> : tensor<f32>  // models/Initializers.cpp:43
    %73 = nc.constant dense<-1.000000e+01> : tensor<128xf32>  // models/Initializers.cpp:43
    %74 = nc.constant dense<-1.000000e+01> : tensor<128xf32>  // models/Initializers.cpp:43
    %75 = nc.constant dense<66> : tensor<i32>  // models/Initializers.cpp:48
    %76 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:53
    %77 = call @truncated_normal.1(%seed, %75, %76) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x128xf32>  // models/Initializers.cpp:53
    %78 = nc.constant dense<68> : tensor<i32>  // models/Initializers.cpp:48
    %79 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:53
    %80 = call @truncated_normal.1(%seed, %78, %79) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x128xf32>  // models/Initializers.cpp:53
    %81 = nc.constant dense<70> : tensor<i32>  // models/Initializers.cpp:48
    %82 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:53
    %83 = call @truncated_normal.1(%seed, %81, %82) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x128xf32>  // models/Initializers.cpp:53
    %84 = nc.constant dense<72> : tensor<i32>  // models/Initializers.cpp:48
    %85 = nc.constant dense<3.125000e-02> : tensor<f32>  // models/Initializers.cpp:53
    %86 = call @truncated_normal.1(%seed, %84, %85) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x128xf32>  // models/Initializers.cpp:53
    %87 = nc.constant dense<74> : tensor<i32>  // models/Initializers.cpp:48
    %88 = nc.constant dense<0.0883883461> : tensor<f32>  // models/Initializers.cpp:53
    %89 = call @truncated_normal.2(%seed, %87, %88) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<128x512xf32>  // models/Initializers.cpp:53
    %90 = nc.constant dense<76> : tensor<i32>  // models/Initializers.cpp:48
    %91 = nc.constant dense<1.562500e-02> : tensor<f32>  // models/Initializers.cpp:53
    %92 = call @truncated_normal.3(%seed, %90, %91) : (tensor<i32>, tensor<i32>, tensor<f32>) -> tensor<512x128xf32>  // models/Initializers.cpp:53
    %93 = nc.constant dense<1.000000e+00> : tensor<f32>  // models/Initializers.cpp:43
    %94 = nc.constant dense<1.000000e+00> : tensor<f32>  // models/Initializers.cpp:43
    %95 = nc.constant dense<-1.000000e+01> : tensor<128xf32>  // models/Initializers.cpp:43
    %96 = nc.constant dense<-1.000000e+01> : tensor<128xf32>  // models/Initializers.cpp:43
    return %2, %5, %8, %11, %14, %17, %20, %23, %26, %27, %28, %29, %30, %33, %36, %39, %42, %45, %48, %49, %50, %51, %52, %55, %58, %61, %64, %67, %70, %71, %72, %73, %74, %77, %80, %83, %86, %89, %92, %93, %94, %95, %96 : tensor<256x128xf32>, tensor<256x128xf32>, tensor<128x256xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>
  }
  func.func private @rope_tables() -> (tensor<64x16xf32>, tensor<64x16xf32>) {
    %0 = nc.iota axis 0 : tensor<64x16xf32>  // models/Layers.cpp:73
    %1 = nc.iota axis 1 : tensor<64x16xf32>  // models/Layers.cpp:74
    %2 = nc.neg %1 : tensor<64x16xf32>  // models/Layers.cpp:75
    %3 = nc.constant dense<1.600000e+01> : tensor<64x16xf32>  // models/Layers.cpp:75
    %4 = nc.div %2, %3 : tensor<64x16xf32>  // models/Layers.cpp:75
    %5 = nc.constant dense<1.000000e+05> : tensor<64x16xf32>  // models/Layers.cpp:75
    %6 = nc.pow %5, %4 : tensor<64x16xf32>  // models/Layers.cpp:75
    %7 = nc.mul %0, %6 : tensor<64x16xf32>  // models/Layers.cpp:75
    %8 = nc.cos %7 : tensor<64x16xf32>  // models/Layers.cpp:78
    %9 = nc.sin %7 : tensor<64x16xf32>  // models/Layers.cpp:78
    return %8, %9 : tensor<64x16xf32>, tensor<64x16xf32>
  }
  func.func private @previous_token(%arg0: tensor<128x64x128xf32>) -> tensor<128x64x128xf32> {
    %0 = nc.slice %arg0 axis 1 from 0 : tensor<128x64x128xf32> -> tensor<128x63x128xf32>  // models/Layers.cpp:49
    %1 = nc.pad %0 axis 1 from 1 : tensor<128x63x128xf32> -> tensor<128x64x128xf32>  // models/Layers.cpp:49
    return %1 : tensor<128x64x128xf32>
  }
  func.func private @rms_norm(%arg0: tensor<128x64x128xf32>) -> tensor<128x64x128xf32> {
    %0 = nc.mul %arg0, %arg0 : tensor<128x64x128xf32>  // models/Layers.cpp:10
    %1 = nc.reduce sum %0 axes [2] : tensor<128x64x128xf32> -> tensor<128x64xf32>  // models/Layers.cpp:10
    %2 = nc.constant dense<1.280000e+02> : tensor<128x64xf32>  // models/Layers.cpp:10
    %3 = nc.div %1, %2 : tensor<128x64xf32>  // models/Layers.cpp:10
    %4 = nc.constant dense<9.99999997E-7> : tensor<128x64xf32>  // models/Layers.cpp:10
    %5 = nc.add %3, %4 : tensor<128x64xf32>  // models/Layers.cpp:10
    %6 = nc.rsqrt %5 : tensor<128x64xf32>  // models/Layers.cpp:10
    %7 = nc.broadcast %6 axes [0, 1] : tensor<128x64xf32> -> tensor<128x64x128xf32>  // models/Layers.cpp:10
    %8 = nc.mul %arg0, %7 : tensor<128x64x128xf32>  // models/Layers.cpp:10
    return %8 : tensor<128x64x128xf32>
  }
  func.func private @l2_norm(%arg0: tensor<128x64x4x32xf32>) -> tensor<128x64x4x32xf32> {
    %0 = nc.mul %arg0, %arg0 : tensor<128x64x4x32xf32>  // models/Layers.cpp:17
    %1 = nc.reduce sum %0 axes [3] : tensor<128x64x4x32xf32> -> tensor<128x64x4xf32>  // models/Layers.cpp:17
    %2 = nc.sqrt %1 : tensor<128x64x4xf32>  // models/Layers.cpp:17
    %3 = nc.constant dense<9.99999993E-9> : tensor<128x64x4xf32>  // models/Layers.cpp:17
    %4 = nc.add %2, %3 : tensor<128x64x4xf32>  // models/Layers.cpp:17
    %5 = nc.broadcast %4 axes [0, 1, 2] : tensor<128x64x4xf32> -> tensor<128x64x4x32xf32>  // models/Layers.cpp:17
    %6 = nc.div %arg0, %5 : tensor<128x64x4x32xf32>  // models/Layers.cpp:17
    return %6 : tensor<128x64x4x32xf32>
  }
  func.func private @rope(
      %arg0: tensor<128x64x4x32xf32>,
      %arg1: tensor<64x16xf32>,
      %arg2: tensor<64x16xf32>) -> tensor<128x64x4x32xf32> {
    %0 = nc.slice %arg0 axis 3 from 0 : tensor<128x64x4x32xf32> -> tensor<128x64x4x16xf32>  // models/Layers.cpp:87
    %1 = nc.slice %arg0 axis 3 from 16 : tensor<128x64x4x32xf32> -> tensor<128x64x4x16xf32>  // models/Layers.cpp:87
    %2 = nc.broadcast %arg1 axes [1, 3] : tensor<64x16xf32> -> tensor<128x64x4x16xf32>  // models/Layers.cpp:88
    %3 = nc.broadcast %arg2 axes [1, 3] : tensor<64x16xf32> -> tensor<128x64x4x16xf32>  // models/Layers.cpp:89
    %4 = nc.mul %0, %2 : tensor<128x64x4x16xf32>  // models/Layers.cpp:90
    %5 = nc.mul %1, %3 : tensor<128x64x4x16xf32>  // models/Layers.cpp:90
    %6 = nc.sub %4, %5 : tensor<128x64x4x16xf32>  // models/Layers.cpp:90
    %7 = nc.mul %0, %3 : tensor<128x64x4x16xf32>  // models/Layers.cpp:90
    %8 = nc.mul %1, %2 : tensor<128x64x4x16xf32>  // models/Layers.cpp:90
    %9 = nc.add %7, %8 : tensor<128x64x4x16xf32>  // models/Layers.cpp:90
    %10 = nc.concat %6, %9 axis 3 : tensor<128x64x4x16xf32>, tensor<128x64x4x16xf32> -> tensor<128x64x4x32xf32>  // models/Layers.cpp:90
    return %10 : tensor<128x64x4x32xf32>
  }
  func.func private @softcap(%arg0: tensor<128x4x64x64xf32>) -> tensor<128x4x64x64xf32> {
    %0 = nc.constant dense<3.000000e+01> : tensor<128x4x64x64xf32>  // models/Layers.cpp:31
    %1 = nc.div %arg0, %0 : tensor<128x4x64x64xf32>  // models/Layers.cpp:31
    %2 = nc.tanh %1 : tensor<128x4x64x64xf32>  // models/Layers.cpp:31
    %3 = nc.constant dense<3.000000e+01> : tensor<128x4x64x64xf32>  // models/Layers.cpp:31
    %4 = nc.mul %3, %2 : tensor<128x4x64x64xf32>  // models/Layers.cpp:31
    return %4 : tensor<128x4x64x64xf32>
  }
  func.func private @attention(
      %arg0: tensor<128x64x4x32xf32>,
      %arg1: tensor<128x64x4x32xf32>,
      %arg2: tensor<128x64x4x32xf32>) -> tensor<128x64x128xf32> {
    %0 = nc.transpose %arg0 order [0, 2, 1, 3] : tensor<128x64x4x32xf32> -> tensor<128x4x64x32xf32>  // models/Layers.cpp:142
    %1 = nc.transpose %arg1 order [0, 2, 3, 1] : tensor<128x64x4x32xf32> -> tensor<128x4x32x64xf32>  // models/Layers.cpp:143
    %2 = nc.transpose %arg2 order [0, 2, 1, 3] : tensor<128x64x4x32xf32> -> tensor<128x4x64x32xf32>  // models/Layers.cpp:144
    %3 = nc.matmul %0, %1 : tensor<128x4x64x32xf32>, tensor<128x4x32x64xf32> -> tensor<128x4x64x64xf32>  // models/Layers.cpp:145
    %4 = nc.constant dense<0.212132037> : tensor<128x4x64x64xf32>  // models/Layers.cpp:145
    %5 = nc.mul %3, %4 : tensor<128x4x64x64xf32>  // models/Layers.cpp:145
    %6 = call @softcap(%5) : (tensor<128x4x64x64xf32>) -> tensor<128x4x64x64xf32>  // models/Layers.cpp:147
    %7 = nc.iota axis 0 : tensor<64x64xi32>  // models/Layers.cpp:117
    %8 = nc.iota axis 1 : tensor<64x64xi32>  // models/Layers.cpp:117
    %9 = nc.compare le %8, %7 : tensor<64x64xi32>  // models/Layers.cpp:118
    %10 = nc.constant dense<-3.40282347E+38> : tensor<128x4x64x64xf32>  // models/Layers.cpp:151
    %11 = nc.broadcast %9 axes [2, 3] : tensor<64x64xi1> -> tensor<128x4x64x64xi1>  // models/Layers.cpp:151
    %12 = nc.select %11, %6, %10 : tensor<128x4x64x64xf32>  // models/Layers.cpp:151
    %13 = nc.reduce max %12 axes [3] : tensor<128x4x64x64xf32> -> tensor<128x4x64xf32>  // models/Layers.cpp:102
    %14 = nc.stop_gradient %13 : tensor<128x4x64xf32>  // models/Layers.cpp:102
    %15 = nc.broadcast %14 axes [0, 1, 2] : tensor<128x4x64xf32> -> tensor<128x4x64x64xf32>  // models/Layers.cpp:102
    %16 = nc.sub %12, %15 : tensor<128x4x64x64xf32>  // models/Layers.cpp:102
    %17 = nc.exp %16 : tensor<128x4x64x64xf32>  // models/Layers.cpp:102
    %18 = nc.reduce sum %17 axes [3] : tensor<128x4x64x64xf32> -> tensor<128x4x64xf32>  // models/Layers.cpp:103
    %19 = nc.broadcast %18 axes [0, 1, 2] : tensor<128x4x64xf32> -> tensor<128x4x64x64xf32>  // models/Layers.cpp:103
    %20 = nc.div %17, %19 : tensor<128x4x64x64xf32>  // models/Layers.cpp:103
    %21 = nc.matmul %20, %2 : tensor<128x4x64x64xf32>, tensor<128x4x64x32xf32> -> tensor<128x4x64x32xf32>  // models/Layers.cpp:152
    %22 = nc.transpose %21 order [0, 2, 1, 3] : tensor<128x4x64x32xf32> -> tensor<128x64x4x32xf32>  // models/Layers.cpp:152
    %23 = nc.reshape %22 : tensor<128x64x4x32xf32> -> tensor<128x64x128xf32>  // models/Layers.cpp:152
    return %23 : tensor<128x64x128xf32>
  }
  func.func private @layer(
      %arg0: tensor<128x64x128xf32>,
      %attention.q_proj.kernel: tensor<128x128xf32>,
      %attention.k_proj.kernel: tensor<128x128xf32>,
      %attention.v_proj.kernel: tensor<128x128xf32>,
      %attention.out_proj.kernel: tensor<128x128xf32>,
      %ffn.gate_proj.kernel: tensor<128x512xf32>,
      %ffn.down_proj.kernel: tensor<512x128xf32>,
      %alpha_attn: tensor<f32>,
      %alpha_ffn: tensor<f32>,
      %smear.raw_alpha: tensor<128xf32>,
      %backout.raw_beta: tensor<128xf32>,
      %cos: tensor<64x16xf32>,
      %sin: tensor<64x16xf32>,
      %value: tensor<128x64x128xf32>) -> tensor<128x64x128xf32> {
    %0 = call @previous_token(%arg0) : (tensor<128x64x128xf32>) -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:22
    %1 = nc.sigmoid %smear.raw_alpha : tensor<128xf32>  // models/NanochatJax.cpp:23
    %2 = nc.sub %0, %arg0 : tensor<128x64x128xf32>  // models/NanochatJax.cpp:23
    %3 = nc.broadcast %1 axes [2] : tensor<128xf32> -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:23
    %4 = nc.mul %3, %2 : tensor<128x64x128xf32>  // models/NanochatJax.cpp:23
    %5 = nc.add %arg0, %4 : tensor<128x64x128xf32>  // models/NanochatJax.cpp:23
    %6 = call @rms_norm(%5) : (tensor<128x64x128xf32>) -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:25
    %7 = nc.matmul %6, %attention.q_proj.kernel : tensor<128x64x128xf32>, tensor<128x128xf32> -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:28
    %8 = nc.reshape %7 : tensor<128x64x128xf32> -> tensor<128x64x4x32xf32>  // models/NanochatJax.cpp:28
    %9 = nc.matmul %6, %attention.k_proj.kernel : tensor<128x64x128xf32>, tensor<128x128xf32> -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:29
    %10 = nc.reshape %9 : tensor<128x64x128xf32> -> tensor<128x64x4x32xf32>  // models/NanochatJax.cpp:29
    %11 = nc.matmul %6, %attention.v_proj.kernel : tensor<128x64x128xf32>, tensor<128x128xf32> -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:30
    %12 = nc.reshape %11 : tensor<128x64x128xf32> -> tensor<128x64x4x32xf32>  // models/NanochatJax.cpp:30
    %13 = call @l2_norm(%8) : (tensor<128x64x4x32xf32>) -> tensor<128x64x4x32xf32>  // models/NanochatJax.cpp:32
    %14 = call @l2_norm(%10) : (tensor<128x64x4x32xf32>) -> tensor<128x64x4x32xf32>  // models/NanochatJax.cpp:33
    %15 = call @rope(%13, %cos, %sin) : (tensor<128x64x4x32xf32>, tensor<64x16xf32>, tensor<64x16xf32>) -> tensor<128x64x4x32xf32>  // models/NanochatJax.cpp:35
    %16 = call @rope(%14, %cos, %sin) : (tensor<128x64x4x32xf32>, tensor<64x16xf32>, tensor<64x16xf32>) -> tensor<128x64x4x32xf32>  // models/NanochatJax.cpp:36
    %17 = call @attention(%15, %16, %12) : (tensor<128x64x4x32xf32>, tensor<128x64x4x32xf32>, tensor<128x64x4x32xf32>) -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:46
    %18 = nc.matmul %17, %attention.out_proj.kernel : tensor<128x64x128xf32>, tensor<128x128xf32> -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:46
    %19 = nc.sigmoid %backout.raw_beta : tensor<128xf32>  // models/NanochatJax.cpp:47
    %20 = nc.broadcast %19 axes [2] : tensor<128xf32> -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:47
    %21 = nc.mul %20, %0 : tensor<128x64x128xf32>  // models/NanochatJax.cpp:47
    %22 = nc.sub %18, %21 : tensor<128x64x128xf32>  // models/NanochatJax.cpp:47
    %23 = nc.add %22, %value : tensor<128x64x128xf32>  // models/NanochatJax.cpp:71
    %24 = nc.broadcast %alpha_attn axes [] : tensor<f32> -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:72
    %25 = nc.mul %24, %23 : tensor<128x64x128xf32>  // models/NanochatJax.cpp:72
    %26 = nc.add %arg0, %25 : tensor<128x64x128xf32>  // models/NanochatJax.cpp:72
    %27 = call @rms_norm(%26) : (tensor<128x64x128xf32>) -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:73
    %28 = nc.matmul %27, %ffn.gate_proj.kernel : tensor<128x64x128xf32>, tensor<128x512xf32> -> tensor<128x64x512xf32>  // models/NanochatJax.cpp:51
    %29 = nc.constant dense<0.000000e+00> : tensor<128x64x512xf32>  // models/NanochatJax.cpp:53
    %30 = nc.max %28, %29 : tensor<128x64x512xf32>  // models/NanochatJax.cpp:53
    %31 = nc.mul %30, %30 : tensor<128x64x512xf32>  // models/NanochatJax.cpp:54
    %32 = nc.matmul %31, %ffn.down_proj.kernel : tensor<128x64x512xf32>, tensor<512x128xf32> -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:62
    %33 = nc.broadcast %alpha_ffn axes [] : tensor<f32> -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:74
    %34 = nc.mul %33, %32 : tensor<128x64x128xf32>  // models/NanochatJax.cpp:74
    %35 = nc.add %26, %34 : tensor<128x64x128xf32>  // models/NanochatJax.cpp:74
    return %35 : tensor<128x64x128xf32>
  }
  func.func private @logits(
      %embed.embed.embedding: tensor<256x128xf32>,
      %value_embed.table: tensor<256x128xf32>,
      %lm_head.kernel: tensor<128x256xf32>,
      %layers.0.attention.q_proj.kernel: tensor<128x128xf32>,
      %layers.0.attention.k_proj.kernel: tensor<128x128xf32>,
      %layers.0.attention.v_proj.kernel: tensor<128x128xf32>,
      %layers.0.attention.out_proj.kernel: tensor<128x128xf32>,
      %layers.0.ffn.gate_proj.kernel: tensor<128x512xf32>,
      %layers.0.ffn.down_proj.kernel: tensor<512x128xf32>,
      %layers.0.alpha_attn: tensor<f32>,
      %layers.0.alpha_ffn: tensor<f32>,
      %layers.0.smear.raw_alpha: tensor<128xf32>,
      %layers.0.backout.raw_beta: tensor<128xf32>,
      %layers.1.attention.q_proj.kernel: tensor<128x128xf32>,
      %layers.1.attention.k_proj.kernel: tensor<128x128xf32>,
      %layers.1.attention.v_proj.kernel: tensor<128x128xf32>,
      %layers.1.attention.out_proj.kernel: tensor<128x128xf32>,
      %layers.1.ffn.gate_proj.kernel: tensor<128x512xf32>,
      %layers.1.ffn.down_proj.kernel: tensor<512x128xf32>,
      %layers.1.alpha_attn: tensor<f32>,
      %layers.1.alpha_ffn: tensor<f32>,
      %layers.1.smear.raw_alpha: tensor<128xf32>,
      %layers.1.backout.raw_beta: tensor<128xf32>,
      %layers.2.attention.q_proj.kernel: tensor<128x128xf32>,
      %layers.2.attention.k_proj.kernel: tensor<128x128xf32>,
      %layers.2.attention.v_proj.kernel: tensor<128x128xf32>,
      %layers.2.attention.out_proj.kernel: tensor<128x128xf32>,
      %layers.2.ffn.gate_proj.kernel: tensor<128x512xf32>,
      %layers.2.ffn.down_proj.kernel: tensor<512x128xf32>,
      %layers.2.alpha_attn: tensor<f32>,
      %layers.2.alpha_ffn: tensor<f32>,
      %layers.2.smear.raw_alpha: tensor<128xf32>,
      %layers.2.backout.raw_beta: tensor<128xf32>,
      %layers.3.attention.q_proj.kernel: tensor<128x128xf32>,
      %layers.3.attention.k_proj.kernel: tensor<128x128xf32>,
      %layers.3.attention.v_proj.kernel: tensor<128x128xf32>,
      %layers.3.attention.out_proj.kernel: tensor<128x128xf32>,
      %layers.3.ffn.gate_proj.kernel: tensor<128x512xf32>,
      %layers.3.ffn.down_proj.kernel: tensor<512x128xf32>,
      %layers.3.alpha_attn: tensor<f32>,
      %layers.3.alpha_ffn: tensor<f32>,
      %layers.3.smear.raw_alpha: tensor<128xf32>,
      %layers.3.backout.raw_beta: tensor<128xf32>,
      %arg43: tensor<128x64xi32>) -> tensor<128x64x256xf32> {
    %0:2 = call @rope_tables() : () -> (tensor<64x16xf32>, tensor<64x16xf32>)  // models/NanochatJax.cpp:231
    %1 = nc.gather %value_embed.table, %arg43 : tensor<256x128xf32>, tensor<128x64xi32> -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:236
    %2 = nc.gather %embed.embed.embedding, %arg43 : tensor<256x128xf32>, tensor<128x64xi32> -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:239
    %3 = call @layer(%2, %layers.0.attention.q_proj.kernel, %layers.0.attention.k_proj.kernel, %layers.0.attention.v_proj.kernel, %layers.0.attention.out_proj.kernel, %layers.0.ffn.gate_proj.kernel, %layers.0.ffn.down_proj.kernel, %layers.0.alpha_attn, %layers.0.alpha_ffn, %layers.0.smear.raw_alpha, %layers.0.backout.raw_beta, %0#0, %0#1, %1) : (tensor<128x64x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<64x16xf32>, tensor<64x16xf32>, tensor<128x64x128xf32>) -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:241
    %4 = call @layer(%3, %layers.1.attention.q_proj.kernel, %layers.1.attention.k_proj.kernel, %layers.1.attention.v_proj.kernel, %layers.1.attention.out_proj.kernel, %layers.1.ffn.gate_proj.kernel, %layers.1.ffn.down_proj.kernel, %layers.1.alpha_attn, %layers.1.alpha_ffn, %layers.1.smear.raw_alpha, %layers.1.backout.raw_beta, %0#0, %0#1, %1) : (tensor<128x64x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<64x16xf32>, tensor<64x16xf32>, tensor<128x64x128xf32>) -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:241
    %5 = call @layer(%4, %layers.2.attention.q_proj.kernel, %layers.2.attention.k_proj.kernel, %layers.2.attention.v_proj.kernel, %layers.2.attention.out_proj.kernel, %layers.2.ffn.gate_proj.kernel, %layers.2.ffn.down_proj.kernel, %layers.2.alpha_attn, %layers.2.alpha_ffn, %layers.2.smear.raw_alpha, %layers.2.backout.raw_beta, %0#0, %0#1, %1) : (tensor<128x64x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<64x16xf32>, tensor<64x16xf32>, tensor<128x64x128xf32>) -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:241
    %6 = call @layer(%5, %layers.3.attention.q_proj.kernel, %layers.3.attention.k_proj.kernel, %layers.3.attention.v_proj.kernel, %layers.3.attention.out_proj.kernel, %layers.3.ffn.gate_proj.kernel, %layers.3.ffn.down_proj.kernel, %layers.3.alpha_attn, %layers.3.alpha_ffn, %layers.3.smear.raw_alpha, %layers.3.backout.raw_beta, %0#0, %0#1, %1) : (tensor<128x64x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<64x16xf32>, tensor<64x16xf32>, tensor<128x64x128xf32>) -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:241
    %7 = call @rms_norm(%6) : (tensor<128x64x128xf32>) -> tensor<128x64x128xf32>  // models/NanochatJax.cpp:242
    %8 = nc.matmul %7, %lm_head.kernel : tensor<128x64x128xf32>, tensor<128x256xf32> -> tensor<128x64x256xf32>  // models/NanochatJax.cpp:243
    return %8 : tensor<128x64x256xf32>
  }
  func.func @forward(
      %embed.embed.embedding: tensor<256x128xf32> {nc.name = "embed.embed.embedding", nc.role = "parameter"},
      %value_embed.table: tensor<256x128xf32> {nc.name = "value_embed.table", nc.role = "parameter"},
      %lm_head.kernel: tensor<128x256xf32> {nc.name = "lm_head.kernel", nc.role = "parameter"},
      %layers.0.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "layers.0.attention.q_proj.kernel", nc.role = "parameter"},
      %layers.0.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "layers.0.attention.k_proj.kernel", nc.role = "parameter"},
      %layers.0.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "layers.0.attention.v_proj.kernel", nc.role = "parameter"},
      %layers.0.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "layers.0.attention.out_proj.kernel", nc.role = "parameter"},
      %layers.0.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "layers.0.ffn.gate_proj.kernel", nc.role = "parameter"},
      %layers.0.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "layers.0.ffn.down_proj.kernel", nc.role = "parameter"},
      %layers.0.alpha_attn: tensor<f32> {nc.name = "layers.0.alpha_attn", nc.role = "parameter"},
      %layers.0.alpha_ffn: tensor<f32> {nc.name = "layers.0.alpha_ffn", nc.role = "parameter"},
      %layers.0.smear.raw_alpha: tensor<128xf32> {nc.name = "layers.0.smear.raw_alpha", nc.role = "parameter"},
      %layers.0.backout.raw_beta: tensor<128xf32> {nc.name = "layers.0.backout.raw_beta", nc.role = "parameter"},
      %layers.1.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "layers.1.attention.q_proj.kernel", nc.role = "parameter"},
      %layers.1.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "layers.1.attention.k_proj.kernel", nc.role = "parameter"},
      %layers.1.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "layers.1.attention.v_proj.kernel", nc.role = "parameter"},
      %layers.1.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "layers.1.attention.out_proj.kernel", nc.role = "parameter"},
      %layers.1.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "layers.1.ffn.gate_proj.kernel", nc.role = "parameter"},
      %layers.1.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "layers.1.ffn.down_proj.kernel", nc.role = "parameter"},
      %layers.1.alpha_attn: tensor<f32> {nc.name = "layers.1.alpha_attn", nc.role = "parameter"},
      %layers.1.alpha_ffn: tensor<f32> {nc.name = "layers.1.alpha_ffn", nc.role = "parameter"},
      %layers.1.smear.raw_alpha: tensor<128xf32> {nc.name = "layers.1.smear.raw_alpha", nc.role = "parameter"},
      %layers.1.backout.raw_beta: tensor<128xf32> {nc.name = "layers.1.backout.raw_beta", nc.role = "parameter"},
      %layers.2.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "layers.2.attention.q_proj.kernel", nc.role = "parameter"},
      %layers.2.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "layers.2.attention.k_proj.kernel", nc.role = "parameter"},
      %layers.2.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "layers.2.attention.v_proj.kernel", nc.role = "parameter"},
      %layers.2.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "layers.2.attention.out_proj.kernel", nc.role = "parameter"},
      %layers.2.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "layers.2.ffn.gate_proj.kernel", nc.role = "parameter"},
      %layers.2.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "layers.2.ffn.down_proj.kernel", nc.role = "parameter"},
      %layers.2.alpha_attn: tensor<f32> {nc.name = "layers.2.alpha_attn", nc.role = "parameter"},
      %layers.2.alpha_ffn: tensor<f32> {nc.name = "layers.2.alpha_ffn", nc.role = "parameter"},
      %layers.2.smear.raw_alpha: tensor<128xf32> {nc.name = "layers.2.smear.raw_alpha", nc.role = "parameter"},
      %layers.2.backout.raw_beta: tensor<128xf32> {nc.name = "layers.2.backout.raw_beta", nc.role = "parameter"},
      %layers.3.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "layers.3.attention.q_proj.kernel", nc.role = "parameter"},
      %layers.3.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "layers.3.attention.k_proj.kernel", nc.role = "parameter"},
      %layers.3.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "layers.3.attention.v_proj.kernel", nc.role = "parameter"},
      %layers.3.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "layers.3.attention.out_proj.kernel", nc.role = "parameter"},
      %layers.3.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "layers.3.ffn.gate_proj.kernel", nc.role = "parameter"},
      %layers.3.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "layers.3.ffn.down_proj.kernel", nc.role = "parameter"},
      %layers.3.alpha_attn: tensor<f32> {nc.name = "layers.3.alpha_attn", nc.role = "parameter"},
      %layers.3.alpha_ffn: tensor<f32> {nc.name = "layers.3.alpha_ffn", nc.role = "parameter"},
      %layers.3.smear.raw_alpha: tensor<128xf32> {nc.name = "layers.3.smear.raw_alpha", nc.role = "parameter"},
      %layers.3.backout.raw_beta: tensor<128xf32> {nc.name = "layers.3.backout.raw_beta", nc.role = "parameter"},
      %tokens: tensor<128x64xi32> {nc.batch_axis = 0 : i64, nc.name = "tokens", nc.range = array<i64: 0, 256>, nc.role = "input", nc.time_axis = 1 : i64}) -> (
      tensor<128x64x256xf32> {nc.name = "logits"}) {
    %0 = call @logits(%embed.embed.embedding, %value_embed.table, %lm_head.kernel, %layers.0.attention.q_proj.kernel, %layers.0.attention.k_proj.kernel, %layers.0.attention.v_proj.kernel, %layers.0.attention.out_proj.kernel, %layers.0.ffn.gate_proj.kernel, %layers.0.ffn.down_proj.kernel, %layers.0.alpha_attn, %layers.0.alpha_ffn, %layers.0.smear.raw_alpha, %layers.0.backout.raw_beta, %layers.1.attention.q_proj.kernel, %layers.1.attention.k_proj.kernel, %layers.1.attention.v_proj.kernel, %layers.1.attention.out_proj.kernel, %layers.1.ffn.gate_proj.kernel, %layers.1.ffn.down_proj.kernel, %layers.1.alpha_attn, %layers.1.alpha_ffn, %layers.1.smear.raw_alpha, %layers.1.backout.raw_beta, %layers.2.attention.q_proj.kernel, %layers.2.attention.k_proj.kernel, %layers.2.attention.v_proj.kernel, %layers.2.attention.out_proj.kernel, %layers.2.ffn.gate_proj.kernel, %layers.2.ffn.down_proj.kernel, %layers.2.alpha_attn, %layers.2.alpha_ffn, %layers.2.smear.raw_alpha, %layers.2.backout.raw_beta, %layers.3.attention.q_proj.kernel, %layers.3.attention.k_proj.kernel, %layers.3.attention.v_proj.kernel, %layers.3.attention.out_proj.kernel, %layers.3.ffn.gate_proj.kernel, %layers.3.ffn.down_proj.kernel, %layers.3.alpha_attn, %layers.3.alpha_ffn, %layers.3.smear.raw_alpha, %layers.3.backout.raw_beta, %tokens) : (tensor<256x128xf32>, tensor<256x128xf32>, tensor<128x256xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x64xi32>) -> tensor<128x64x256xf32>  // models/Entries.cpp:146
    return %0 : tensor<128x64x256xf32>
  }
  func.func private @cross_entropy(
      %arg0: tensor<128x64x256xf32>,
      %arg1: tensor<128x64xi32>) -> tensor<128x64xf32> {
    %0 = nc.reduce max %arg0 axes [2] : tensor<128x64x256xf32> -> tensor<128x64xf32>  // models/Layers.cpp:161
    %1 = nc.stop_gradient %0 : tensor<128x64xf32>  // models/Layers.cpp:161
    %2 = nc.broadcast %1 axes [0, 1] : tensor<128x64xf32> -> tensor<128x64x256xf32>  // models/Layers.cpp:162
    %3 = nc.sub %arg0, %2 : tensor<128x64x256xf32>  // models/Layers.cpp:162
    %4 = nc.exp %3 : tensor<128x64x256xf32>  // models/Layers.cpp:162
    %5 = nc.reduce sum %4 axes [2] : tensor<128x64x256xf32> -> tensor<128x64xf32>  // models/Layers.cpp:162
    %6 = nc.log %5 : tensor<128x64xf32>  // models/Layers.cpp:162
    %7 = nc.add %6, %1 : tensor<128x64xf32>  // models/Layers.cpp:162
    %8 = nc.iota axis 2 : tensor<128x64x256xi32>  // models/Layers.cpp:163
    %9 = nc.broadcast %arg1 axes [0, 1] : tensor<128x64xi32> -> tensor<128x64x256xi32>  // models/Layers.cpp:164
    %10 = nc.compare eq %8, %9 : tensor<128x64x256xi32>  // models/Layers.cpp:164
    %11 = nc.constant dense<0.000000e+00> : tensor<128x64x256xf32>  // models/Layers.cpp:164
    %12 = nc.select %10, %arg0, %11 : tensor<128x64x256xf32>  // models/Layers.cpp:164
    %13 = nc.reduce sum %12 axes [2] : tensor<128x64x256xf32> -> tensor<128x64xf32>  // models/Layers.cpp:164
    %14 = nc.constant dense<0> : tensor<128x64xi32>  // models/Layers.cpp:165
    %15 = nc.compare ge %arg1, %14 : tensor<128x64xi32>  // models/Layers.cpp:165
    %16 = nc.sub %7, %13 : tensor<128x64xf32>  // models/Layers.cpp:166
    %17 = nc.constant dense<0.000000e+00> : tensor<128x64xf32>  // models/Layers.cpp:166
    %18 = nc.select %15, %16, %17 : tensor<128x64xf32>  // models/Layers.cpp:166
    return %18 : tensor<128x64xf32>
  }
  func.func private @mean_loss(
      %embed.embed.embedding: tensor<256x128xf32>,
      %value_embed.table: tensor<256x128xf32>,
      %lm_head.kernel: tensor<128x256xf32>,
      %layers.0.attention.q_proj.kernel: tensor<128x128xf32>,
      %layers.0.attention.k_proj.kernel: tensor<128x128xf32>,
      %layers.0.attention.v_proj.kernel: tensor<128x128xf32>,
      %layers.0.attention.out_proj.kernel: tensor<128x128xf32>,
      %layers.0.ffn.gate_proj.kernel: tensor<128x512xf32>,
      %layers.0.ffn.down_proj.kernel: tensor<512x128xf32>,
      %layers.0.alpha_attn: tensor<f32>,
      %layers.0.alpha_ffn: tensor<f32>,
      %layers.0.smear.raw_alpha: tensor<128xf32>,
      %layers.0.backout.raw_beta: tensor<128xf32>,
      %layers.1.attention.q_proj.kernel: tensor<128x128xf32>,
      %layers.1.attention.k_proj.kernel: tensor<128x128xf32>,
      %layers.1.attention.v_proj.kernel: tensor<128x128xf32>,
      %layers.1.attention.out_proj.kernel: tensor<128x128xf32>,
      %layers.1.ffn.gate_proj.kernel: tensor<128x512xf32>,
      %layers.1.ffn.down_proj.kernel: tensor<512x128xf32>,
      %layers.1.alpha_attn: tensor<f32>,
      %layers.1.alpha_ffn: tensor<f32>,
      %layers.1.smear.raw_alpha: tensor<128xf32>,
      %layers.1.backout.raw_beta: tensor<128xf32>,
      %layers.2.attention.q_proj.kernel: tensor<128x128xf32>,
      %layers.2.attention.k_proj.kernel: tensor<128x128xf32>,
      %layers.2.attention.v_proj.kernel: tensor<128x128xf32>,
      %layers.2.attention.out_proj.kernel: tensor<128x128xf32>,
      %layers.2.ffn.gate_proj.kernel: tensor<128x512xf32>,
      %layers.2.ffn.down_proj.kernel: tensor<512x128xf32>,
      %layers.2.alpha_attn: tensor<f32>,
      %layers.2.alpha_ffn: tensor<f32>,
      %layers.2.smear.raw_alpha: tensor<128xf32>,
      %layers.2.backout.raw_beta: tensor<128xf32>,
      %layers.3.attention.q_proj.kernel: tensor<128x128xf32>,
      %layers.3.attention.k_proj.kernel: tensor<128x128xf32>,
      %layers.3.attention.v_proj.kernel: tensor<128x128xf32>,
      %layers.3.attention.out_proj.kernel: tensor<128x128xf32>,
      %layers.3.ffn.gate_proj.kernel: tensor<128x512xf32>,
      %layers.3.ffn.down_proj.kernel: tensor<512x128xf32>,
      %layers.3.alpha_attn: tensor<f32>,
      %layers.3.alpha_ffn: tensor<f32>,
      %layers.3.smear.raw_alpha: tensor<128xf32>,
      %layers.3.backout.raw_beta: tensor<128xf32>,
      %tokens: tensor<128x64xi32>,
      %targets: tensor<128x64xi32>,
      %token_weights: tensor<128x64xf32>) -> (
      tensor<f32>,
      tensor<128x64xf32>) {
    %0 = call @logits(%embed.embed.embedding, %value_embed.table, %lm_head.kernel, %layers.0.attention.q_proj.kernel, %layers.0.attention.k_proj.kernel, %layers.0.attention.v_proj.kernel, %layers.0.attention.out_proj.kernel, %layers.0.ffn.gate_proj.kernel, %layers.0.ffn.down_proj.kernel, %layers.0.alpha_attn, %layers.0.alpha_ffn, %layers.0.smear.raw_alpha, %layers.0.backout.raw_beta, %layers.1.attention.q_proj.kernel, %layers.1.attention.k_proj.kernel, %layers.1.attention.v_proj.kernel, %layers.1.attention.out_proj.kernel, %layers.1.ffn.gate_proj.kernel, %layers.1.ffn.down_proj.kernel, %layers.1.alpha_attn, %layers.1.alpha_ffn, %layers.1.smear.raw_alpha, %layers.1.backout.raw_beta, %layers.2.attention.q_proj.kernel, %layers.2.attention.k_proj.kernel, %layers.2.attention.v_proj.kernel, %layers.2.attention.out_proj.kernel, %layers.2.ffn.gate_proj.kernel, %layers.2.ffn.down_proj.kernel, %layers.2.alpha_attn, %layers.2.alpha_ffn, %layers.2.smear.raw_alpha, %layers.2.backout.raw_beta, %layers.3.attention.q_proj.kernel, %layers.3.attention.k_proj.kernel, %layers.3.attention.v_proj.kernel, %layers.3.attention.out_proj.kernel, %layers.3.ffn.gate_proj.kernel, %layers.3.ffn.down_proj.kernel, %layers.3.alpha_attn, %layers.3.alpha_ffn, %layers.3.smear.raw_alpha, %layers.3.backout.raw_beta, %tokens) : (tensor<256x128xf32>, tensor<256x128xf32>, tensor<128x256xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x64xi32>) -> tensor<128x64x256xf32>  // models/Entries.cpp:146
    %1 = call @cross_entropy(%0, %targets) : (tensor<128x64x256xf32>, tensor<128x64xi32>) -> tensor<128x64xf32>  // models/Entries.cpp:36
    %2 = nc.constant dense<0> : tensor<128x64xi32>  // models/Entries.cpp:37
    %3 = nc.compare ge %targets, %2 : tensor<128x64xi32>  // models/Entries.cpp:37
    %4 = nc.convert %3 : tensor<128x64xi1> -> tensor<128x64xf32>  // models/Entries.cpp:38
    %5 = nc.reduce sum %4 axes [0, 1] : tensor<128x64xf32> -> tensor<f32>  // models/Entries.cpp:38
    %6 = nc.constant dense<0.000000e+00> : tensor<128x64xf32>  // models/Entries.cpp:41
    %7 = nc.select %3, %token_weights, %6 : tensor<128x64xf32>  // models/Entries.cpp:41
    %8 = nc.mul %1, %7 : tensor<128x64xf32>  // models/Entries.cpp:41
    %9 = nc.reduce sum %8 axes [0, 1] : tensor<128x64xf32> -> tensor<f32>  // models/Entries.cpp:40
    %10 = nc.constant dense<1.000000e+00> : tensor<f32>  // models/Entries.cpp:42
    %11 = nc.max %5, %10 : tensor<f32>  // models/Entries.cpp:42
    %12 = nc.div %9, %11 : tensor<f32>  // models/Entries.cpp:42
    return %12, %1 : tensor<f32>, tensor<128x64xf32>
  }
  func.func @loss(
      %embed.embed.embedding: tensor<256x128xf32> {nc.name = "embed.embed.embedding", nc.role = "parameter"},
      %value_embed.table: tensor<256x128xf32> {nc.name = "value_embed.table", nc.role = "parameter"},
      %lm_head.kernel: tensor<128x256xf32> {nc.name = "lm_head.kernel", nc.role = "parameter"},
      %layers.0.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "layers.0.attention.q_proj.kernel", nc.role = "parameter"},
      %layers.0.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "layers.0.attention.k_proj.kernel", nc.role = "parameter"},
      %layers.0.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "layers.0.attention.v_proj.kernel", nc.role = "parameter"},
      %layers.0.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "layers.0.attention.out_proj.kernel", nc.role = "parameter"},
      %layers.0.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "layers.0.ffn.gate_proj.kernel", nc.role = "parameter"},
      %layers.0.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "layers.0.ffn.down_proj.kernel", nc.role = "parameter"},
      %layers.0.alpha_attn: tensor<f32> {nc.name = "layers.0.alpha_attn", nc.role = "parameter"},
      %layers.0.alpha_ffn: tensor<f32> {nc.name = "layers.0.alpha_ffn", nc.role = "parameter"},
      %layers.0.smear.raw_alpha: tensor<128xf32> {nc.name = "layers.0.smear.raw_alpha", nc.role = "parameter"},
      %layers.0.backout.raw_beta: tensor<128xf32> {nc.name = "layers.0.backout.raw_beta", nc.role = "parameter"},
      %layers.1.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "layers.1.attention.q_proj.kernel", nc.role = "parameter"},
      %layers.1.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "layers.1.attention.k_proj.kernel", nc.role = "parameter"},
      %layers.1.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "layers.1.attention.v_proj.kernel", nc.role = "parameter"},
      %layers.1.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "layers.1.attention.out_proj.kernel", nc.role = "parameter"},
      %layers.1.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "layers.1.ffn.gate_proj.kernel", nc.role = "parameter"},
      %layers.1.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "layers.1.ffn.down_proj.kernel", nc.role = "parameter"},
      %layers.1.alpha_attn: tensor<f32> {nc.name = "layers.1.alpha_attn", nc.role = "parameter"},
      %layers.1.alpha_ffn: tensor<f32> {nc.name = "layers.1.alpha_ffn", nc.role = "parameter"},
      %layers.1.smear.raw_alpha: tensor<128xf32> {nc.name = "layers.1.smear.raw_alpha", nc.role = "parameter"},
      %layers.1.backout.raw_beta: tensor<128xf32> {nc.name = "layers.1.backout.raw_beta", nc.role = "parameter"},
      %layers.2.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "layers.2.attention.q_proj.kernel", nc.role = "parameter"},
      %layers.2.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "layers.2.attention.k_proj.kernel", nc.role = "parameter"},
      %layers.2.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "layers.2.attention.v_proj.kernel", nc.role = "parameter"},
      %layers.2.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "layers.2.attention.out_proj.kernel", nc.role = "parameter"},
      %layers.2.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "layers.2.ffn.gate_proj.kernel", nc.role = "parameter"},
      %layers.2.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "layers.2.ffn.down_proj.kernel", nc.role = "parameter"},
      %layers.2.alpha_attn: tensor<f32> {nc.name = "layers.2.alpha_attn", nc.role = "parameter"},
      %layers.2.alpha_ffn: tensor<f32> {nc.name = "layers.2.alpha_ffn", nc.role = "parameter"},
      %layers.2.smear.raw_alpha: tensor<128xf32> {nc.name = "layers.2.smear.raw_alpha", nc.role = "parameter"},
      %layers.2.backout.raw_beta: tensor<128xf32> {nc.name = "layers.2.backout.raw_beta", nc.role = "parameter"},
      %layers.3.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "layers.3.attention.q_proj.kernel", nc.role = "parameter"},
      %layers.3.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "layers.3.attention.k_proj.kernel", nc.role = "parameter"},
      %layers.3.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "layers.3.attention.v_proj.kernel", nc.role = "parameter"},
      %layers.3.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "layers.3.attention.out_proj.kernel", nc.role = "parameter"},
      %layers.3.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "layers.3.ffn.gate_proj.kernel", nc.role = "parameter"},
      %layers.3.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "layers.3.ffn.down_proj.kernel", nc.role = "parameter"},
      %layers.3.alpha_attn: tensor<f32> {nc.name = "layers.3.alpha_attn", nc.role = "parameter"},
      %layers.3.alpha_ffn: tensor<f32> {nc.name = "layers.3.alpha_ffn", nc.role = "parameter"},
      %layers.3.smear.raw_alpha: tensor<128xf32> {nc.name = "layers.3.smear.raw_alpha", nc.role = "parameter"},
      %layers.3.backout.raw_beta: tensor<128xf32> {nc.name = "layers.3.backout.raw_beta", nc.role = "parameter"},
      %tokens: tensor<128x64xi32> {nc.batch_axis = 0 : i64, nc.name = "tokens", nc.range = array<i64: 0, 256>, nc.role = "input", nc.time_axis = 1 : i64},
      %targets: tensor<128x64xi32> {nc.batch_axis = 0 : i64, nc.name = "targets", nc.range = array<i64: -2147483648, 256>, nc.role = "input", nc.time_axis = 1 : i64},
      %weights: tensor<128x64xf32> {nc.batch_axis = 0 : i64, nc.default = 1.000000e+00 : f64, nc.name = "weights", nc.role = "input", nc.time_axis = 1 : i64}) -> (
      tensor<f32> {nc.name = "loss"},
      tensor<128x64xf32> {nc.name = "token_losses"}) {
    %0:2 = call @mean_loss(%embed.embed.embedding, %value_embed.table, %lm_head.kernel, %layers.0.attention.q_proj.kernel, %layers.0.attention.k_proj.kernel, %layers.0.attention.v_proj.kernel, %layers.0.attention.out_proj.kernel, %layers.0.ffn.gate_proj.kernel, %layers.0.ffn.down_proj.kernel, %layers.0.alpha_attn, %layers.0.alpha_ffn, %layers.0.smear.raw_alpha, %layers.0.backout.raw_beta, %layers.1.attention.q_proj.kernel, %layers.1.attention.k_proj.kernel, %layers.1.attention.v_proj.kernel, %layers.1.attention.out_proj.kernel, %layers.1.ffn.gate_proj.kernel, %layers.1.ffn.down_proj.kernel, %layers.1.alpha_attn, %layers.1.alpha_ffn, %layers.1.smear.raw_alpha, %layers.1.backout.raw_beta, %layers.2.attention.q_proj.kernel, %layers.2.attention.k_proj.kernel, %layers.2.attention.v_proj.kernel, %layers.2.attention.out_proj.kernel, %layers.2.ffn.gate_proj.kernel, %layers.2.ffn.down_proj.kernel, %layers.2.alpha_attn, %layers.2.alpha_ffn, %layers.2.smear.raw_alpha, %layers.2.backout.raw_beta, %layers.3.attention.q_proj.kernel, %layers.3.attention.k_proj.kernel, %layers.3.attention.v_proj.kernel, %layers.3.attention.out_proj.kernel, %layers.3.ffn.gate_proj.kernel, %layers.3.ffn.down_proj.kernel, %layers.3.alpha_attn, %layers.3.alpha_ffn, %layers.3.smear.raw_alpha, %layers.3.backout.raw_beta, %tokens, %targets, %weights) : (tensor<256x128xf32>, tensor<256x128xf32>, tensor<128x256xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x64xi32>, tensor<128x64xi32>, tensor<128x64xf32>) -> (tensor<f32>, tensor<128x64xf32>)  // models/Entries.cpp:80
    return %0#0, %0#1 : tensor<f32>, tensor<128x64xf32>
  }
  func.func @grad(
      %embed.embed.embedding: tensor<256x128xf32> {nc.name = "embed.embed.embedding", nc.role = "parameter"},
      %value_embed.table: tensor<256x128xf32> {nc.name = "value_embed.table", nc.role = "parameter"},
      %lm_head.kernel: tensor<128x256xf32> {nc.name = "lm_head.kernel", nc.role = "parameter"},
      %layers.0.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "layers.0.attention.q_proj.kernel", nc.role = "parameter"},
      %layers.0.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "layers.0.attention.k_proj.kernel", nc.role = "parameter"},
      %layers.0.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "layers.0.attention.v_proj.kernel", nc.role = "parameter"},
      %layers.0.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "layers.0.attention.out_proj.kernel", nc.role = "parameter"},
      %layers.0.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "layers.0.ffn.gate_proj.kernel", nc.role = "parameter"},
      %layers.0.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "layers.0.ffn.down_proj.kernel", nc.role = "parameter"},
      %layers.0.alpha_attn: tensor<f32> {nc.name = "layers.0.alpha_attn", nc.role = "parameter"},
      %layers.0.alpha_ffn: tensor<f32> {nc.name = "layers.0.alpha_ffn", nc.role = "parameter"},
      %layers.0.smear.raw_alpha: tensor<128xf32> {nc.name = "layers.0.smear.raw_alpha", nc.role = "parameter"},
      %layers.0.backout.raw_beta: tensor<128xf32> {nc.name = "layers.0.backout.raw_beta", nc.role = "parameter"},
      %layers.1.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "layers.1.attention.q_proj.kernel", nc.role = "parameter"},
      %layers.1.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "layers.1.attention.k_proj.kernel", nc.role = "parameter"},
      %layers.1.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "layers.1.attention.v_proj.kernel", nc.role = "parameter"},
      %layers.1.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "layers.1.attention.out_proj.kernel", nc.role = "parameter"},
      %layers.1.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "layers.1.ffn.gate_proj.kernel", nc.role = "parameter"},
      %layers.1.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "layers.1.ffn.down_proj.kernel", nc.role = "parameter"},
      %layers.1.alpha_attn: tensor<f32> {nc.name = "layers.1.alpha_attn", nc.role = "parameter"},
      %layers.1.alpha_ffn: tensor<f32> {nc.name = "layers.1.alpha_ffn", nc.role = "parameter"},
      %layers.1.smear.raw_alpha: tensor<128xf32> {nc.name = "layers.1.smear.raw_alpha", nc.role = "parameter"},
      %layers.1.backout.raw_beta: tensor<128xf32> {nc.name = "layers.1.backout.raw_beta", nc.role = "parameter"},
      %layers.2.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "layers.2.attention.q_proj.kernel", nc.role = "parameter"},
      %layers.2.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "layers.2.attention.k_proj.kernel", nc.role = "parameter"},
      %layers.2.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "layers.2.attention.v_proj.kernel", nc.role = "parameter"},
      %layers.2.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "layers.2.attention.out_proj.kernel", nc.role = "parameter"},
      %layers.2.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "layers.2.ffn.gate_proj.kernel", nc.role = "parameter"},
      %layers.2.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "layers.2.ffn.down_proj.kernel", nc.role = "parameter"},
      %layers.2.alpha_attn: tensor<f32> {nc.name = "layers.2.alpha_attn", nc.role = "parameter"},
      %layers.2.alpha_ffn: tensor<f32> {nc.name = "layers.2.alpha_ffn", nc.role = "parameter"},
      %layers.2.smear.raw_alpha: tensor<128xf32> {nc.name = "layers.2.smear.raw_alpha", nc.role = "parameter"},
      %layers.2.backout.raw_beta: tensor<128xf32> {nc.name = "layers.2.backout.raw_beta", nc.role = "parameter"},
      %layers.3.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "layers.3.attention.q_proj.kernel", nc.role = "parameter"},
      %layers.3.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "layers.3.attention.k_proj.kernel", nc.role = "parameter"},
      %layers.3.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "layers.3.attention.v_proj.kernel", nc.role = "parameter"},
      %layers.3.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "layers.3.attention.out_proj.kernel", nc.role = "parameter"},
      %layers.3.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "layers.3.ffn.gate_proj.kernel", nc.role = "parameter"},
      %layers.3.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "layers.3.ffn.down_proj.kernel", nc.role = "parameter"},
      %layers.3.alpha_attn: tensor<f32> {nc.name = "layers.3.alpha_attn", nc.role = "parameter"},
      %layers.3.alpha_ffn: tensor<f32> {nc.name = "layers.3.alpha_ffn", nc.role = "parameter"},
      %layers.3.smear.raw_alpha: tensor<128xf32> {nc.name = "layers.3.smear.raw_alpha", nc.role = "parameter"},
      %layers.3.backout.raw_beta: tensor<128xf32> {nc.name = "layers.3.backout.raw_beta", nc.role = "parameter"},
      %tokens: tensor<128x64xi32> {nc.batch_axis = 0 : i64, nc.name = "tokens", nc.range = array<i64: 0, 256>, nc.role = "input", nc.time_axis = 1 : i64},
      %targets: tensor<128x64xi32> {nc.batch_axis = 0 : i64, nc.name = "targets", nc.range = array<i64: -2147483648, 256>, nc.role = "input", nc.time_axis = 1 : i64},
      %weights: tensor<128x64xf32> {nc.batch_axis = 0 : i64, nc.default = 1.000000e+00 : f64, nc.name = "weights", nc.role = "input", nc.time_axis = 1 : i64}) -> (
      tensor<f32> {nc.name = "loss"},
      tensor<256x128xf32> {nc.name = "grad.embed.embed.embedding"},
      tensor<256x128xf32> {nc.name = "grad.value_embed.table"},
      tensor<128x256xf32> {nc.name = "grad.lm_head.kernel"},
      tensor<128x128xf32> {nc.name = "grad.layers.0.attention.q_proj.kernel"},
      tensor<128x128xf32> {nc.name = "grad.layers.0.attention.k_proj.kernel"},
      tensor<128x128xf32> {nc.name = "grad.layers.0.attention.v_proj.kernel"},
      tensor<128x128xf32> {nc.name = "grad.layers.0.attention.out_proj.kernel"},
      tensor<128x512xf32> {nc.name = "grad.layers.0.ffn.gate_proj.kernel"},
      tensor<512x128xf32> {nc.name = "grad.layers.0.ffn.down_proj.kernel"},
      tensor<f32> {nc.name = "grad.layers.0.alpha_attn"},
      tensor<f32> {nc.name = "grad.layers.0.alpha_ffn"},
      tensor<128xf32> {nc.name = "grad.layers.0.smear.raw_alpha"},
      tensor<128xf32> {nc.name = "grad.layers.0.backout.raw_beta"},
      tensor<128x128xf32> {nc.name = "grad.layers.1.attention.q_proj.kernel"},
      tensor<128x128xf32> {nc.name = "grad.layers.1.attention.k_proj.kernel"},
      tensor<128x128xf32> {nc.name = "grad.layers.1.attention.v_proj.kernel"},
      tensor<128x128xf32> {nc.name = "grad.layers.1.attention.out_proj.kernel"},
      tensor<128x512xf32> {nc.name = "grad.layers.1.ffn.gate_proj.kernel"},
      tensor<512x128xf32> {nc.name = "grad.layers.1.ffn.down_proj.kernel"},
      tensor<f32> {nc.name = "grad.layers.1.alpha_attn"},
      tensor<f32> {nc.name = "grad.layers.1.alpha_ffn"},
      tensor<128xf32> {nc.name = "grad.layers.1.smear.raw_alpha"},
      tensor<128xf32> {nc.name = "grad.layers.1.backout.raw_beta"},
      tensor<128x128xf32> {nc.name = "grad.layers.2.attention.q_proj.kernel"},
      tensor<128x128xf32> {nc.name = "grad.layers.2.attention.k_proj.kernel"},
      tensor<128x128xf32> {nc.name = "grad.layers.2.attention.v_proj.kernel"},
      tensor<128x128xf32> {nc.name = "grad.layers.2.attention.out_proj.kernel"},
      tensor<128x512xf32> {nc.name = "grad.layers.2.ffn.gate_proj.kernel"},
      tensor<512x128xf32> {nc.name = "grad.layers.2.ffn.down_proj.kernel"},
      tensor<f32> {nc.name = "grad.layers.2.alpha_attn"},
      tensor<f32> {nc.name = "grad.layers.2.alpha_ffn"},
      tensor<128xf32> {nc.name = "grad.layers.2.smear.raw_alpha"},
      tensor<128xf32> {nc.name = "grad.layers.2.backout.raw_beta"},
      tensor<128x128xf32> {nc.name = "grad.layers.3.attention.q_proj.kernel"},
      tensor<128x128xf32> {nc.name = "grad.layers.3.attention.k_proj.kernel"},
      tensor<128x128xf32> {nc.name = "grad.layers.3.attention.v_proj.kernel"},
      tensor<128x128xf32> {nc.name = "grad.layers.3.attention.out_proj.kernel"},
      tensor<128x512xf32> {nc.name = "grad.layers.3.ffn.gate_proj.kernel"},
      tensor<512x128xf32> {nc.name = "grad.layers.3.ffn.down_proj.kernel"},
      tensor<f32> {nc.name = "grad.layers.3.alpha_attn"},
      tensor<f32> {nc.name = "grad.layers.3.alpha_ffn"},
      tensor<128xf32> {nc.name = "grad.layers.3.smear.raw_alpha"},
      tensor<128xf32> {nc.name = "grad.layers.3.backout.raw_beta"}) {
    %0:45 = nc.grad @mean_loss(%embed.embed.embedding, %value_embed.table, %lm_head.kernel, %layers.0.attention.q_proj.kernel, %layers.0.attention.k_proj.kernel, %layers.0.attention.v_proj.kernel, %layers.0.attention.out_proj.kernel, %layers.0.ffn.gate_proj.kernel, %layers.0.ffn.down_proj.kernel, %layers.0.alpha_attn, %layers.0.alpha_ffn, %layers.0.smear.raw_alpha, %layers.0.backout.raw_beta, %layers.1.attention.q_proj.kernel, %layers.1.attention.k_proj.kernel, %layers.1.attention.v_proj.kernel, %layers.1.attention.out_proj.kernel, %layers.1.ffn.gate_proj.kernel, %layers.1.ffn.down_proj.kernel, %layers.1.alpha_attn, %layers.1.alpha_ffn, %layers.1.smear.raw_alpha, %layers.1.backout.raw_beta, %layers.2.attention.q_proj.kernel, %layers.2.attention.k_proj.kernel, %layers.2.attention.v_proj.kernel, %layers.2.attention.out_proj.kernel, %layers.2.ffn.gate_proj.kernel, %layers.2.ffn.down_proj.kernel, %layers.2.alpha_attn, %layers.2.alpha_ffn, %layers.2.smear.raw_alpha, %layers.2.backout.raw_beta, %layers.3.attention.q_proj.kernel, %layers.3.attention.k_proj.kernel, %layers.3.attention.v_proj.kernel, %layers.3.attention.out_proj.kernel, %layers.3.ffn.gate_proj.kernel, %layers.3.ffn.down_proj.kernel, %layers.3.alpha_attn, %layers.3.alpha_ffn, %layers.3.smear.raw_alpha, %layers.3.backout.raw_beta, %tokens, %targets, %weights) wrt [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42] : (tensor<256x128xf32>, tensor<256x128xf32>, tensor<128x256xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x64xi32>, tensor<128x64xi32>, tensor<128x64xf32>) -> (tensor<f32>, tensor<128x64xf32>, tensor<256x128xf32>, tensor<256x128xf32>, tensor<128x256xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>)  // models/Entries.cpp:59
    return %0#0, %0#2, %0#3, %0#4, %0#5, %0#6, %0#7, %0#8, %0#9, %0#10, %0#11, %0#12, %0#13, %0#14, %0#15, %0#16, %0#17, %0#18, %0#19, %0#20, %0#21, %0#22, %0#23, %0#24, %0#25, %0#26, %0#27, %0#28, %0#29, %0#30, %0#31, %0#32, %0#33, %0#34, %0#35, %0#36, %0#37, %0#38, %0#39, %0#40, %0#41, %0#42, %0#43, %0#44 : tensor<f32>, tensor<256x128xf32>, tensor<256x128xf32>, tensor<128x256xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>
  }
  func.func private @sum_of_squares(%arg0: tensor<256x128xf32>) -> tensor<f32> {
    %0 = nc.mul %arg0, %arg0 : tensor<256x128xf32>  // models/Optimizers.cpp:40
    %1 = nc.reduce sum %0 axes [0, 1] : tensor<256x128xf32> -> tensor<f32>  // models/Optimizers.cpp:40
    return %1 : tensor<f32>
  }
  func.func private @sum_of_squares.1(%arg0: tensor<128x256xf32>) -> tensor<f32> {
    %0 = nc.mul %arg0, %arg0 : tensor<128x256xf32>  // models/Optimizers.cpp:40
    %1 = nc.reduce sum %0 axes [0, 1] : tensor<128x256xf32> -> tensor<f32>  // models/Optimizers.cpp:40
    return %1 : tensor<f32>
  }
  func.func private @sum_of_squares.2(%arg0: tensor<128x128xf32>) -> tensor<f32> {
    %0 = nc.mul %arg0, %arg0 : tensor<128x128xf32>  // models/Optimizers.cpp:40
    %1 = nc.reduce sum %0 axes [0, 1] : tensor<128x128xf32> -> tensor<f32>  // models/Optimizers.cpp:40
    return %1 : tensor<f32>
  }
  func.func private @sum_of_squares.3(%arg0: tensor<128x512xf32>) -> tensor<f32> {
    %0 = nc.mul %arg0, %arg0 : tensor<128x512xf32>  // models/Optimizers.cpp:40
    %1 = nc.reduce sum %0 axes [0, 1] : tensor<128x512xf32> -> tensor<f32>  // models/Optimizers.cpp:40
    return %1 : tensor<f32>
  }
  func.func private @sum_of_squares.4(%arg0: tensor<512x128xf32>) -> tensor<f32> {
    %0 = nc.mul %arg0, %arg0 : tensor<512x128xf32>  // models/Optimizers.cpp:40
    %1 = nc.reduce sum %0 axes [0, 1] : tensor<512x128xf32> -> tensor<f32>  // models/Optimizers.cpp:40
    return %1 : tensor<f32>
  }
  func.func private @sum_of_squares.5(%arg0: tensor<f32>) -> tensor<f32> {
    %0 = nc.mul %arg0, %arg0 : tensor<f32>  // models/Optimizers.cpp:40
    return %0 : tensor<f32>
  }
  func.func private @sum_of_squares.6(%arg0: tensor<128xf32>) -> tensor<f32> {
    %0 = nc.mul %arg0, %arg0 : tensor<128xf32>  // models/Optimizers.cpp:40
    %1 = nc.reduce sum %0 axes [0] : tensor<128xf32> -> tensor<f32>  // models/Optimizers.cpp:40
    return %1 : tensor<f32>
  }
  func.func private @newton_schulz(%arg0: tensor<128x256xf32>) -> tensor<128x256xf32> {
    %0 = nc.transpose %arg0 order [1, 0] : tensor<128x256xf32> -> tensor<256x128xf32>  // models/NanochatJax.cpp:80
    %1 = nc.matmul %arg0, %0 : tensor<128x256xf32>, tensor<256x128xf32> -> tensor<128x128xf32>  // models/NanochatJax.cpp:80
    %2 = nc.matmul %1, %arg0 : tensor<128x128xf32>, tensor<128x256xf32> -> tensor<128x256xf32>  // models/NanochatJax.cpp:80
    %3 = nc.constant dense<1.500000e+00> : tensor<128x256xf32>  // models/NanochatJax.cpp:81
    %4 = nc.mul %3, %arg0 : tensor<128x256xf32>  // models/NanochatJax.cpp:81
    %5 = nc.constant dense<5.000000e-01> : tensor<128x256xf32>  // models/NanochatJax.cpp:81
    %6 = nc.mul %5, %2 : tensor<128x256xf32>  // models/NanochatJax.cpp:81
    %7 = nc.sub %4, %6 : tensor<128x256xf32>  // models/NanochatJax.cpp:81
    return %7 : tensor<128x256xf32>
  }
  func.func private @muon(
      %arg0: tensor<256x128xf32>,
      %arg1: tensor<256x128xf32>,
      %arg2: tensor<256x128xf32>,
      %rate: tensor<f32>,
      %clip: tensor<f32>,
      %momentum: tensor<f32>,
      %decay: tensor<f32>) -> (
      tensor<256x128xf32>,
      tensor<256x128xf32>) {
    %0 = nc.broadcast %clip axes [] : tensor<f32> -> tensor<256x128xf32>  // models/NanochatJax.cpp:98
    %1 = nc.mul %arg1, %0 : tensor<256x128xf32>  // models/NanochatJax.cpp:98
    %2 = nc.broadcast %momentum axes [] : tensor<f32> -> tensor<256x128xf32>  // models/NanochatJax.cpp:99
    %3 = nc.mul %2, %arg2 : tensor<256x128xf32>  // models/NanochatJax.cpp:99
    %4 = nc.add %3, %1 : tensor<256x128xf32>  // models/NanochatJax.cpp:99
    %5 = nc.broadcast %momentum axes [] : tensor<f32> -> tensor<256x128xf32>  // models/NanochatJax.cpp:100
    %6 = nc.mul %5, %4 : tensor<256x128xf32>  // models/NanochatJax.cpp:100
    %7 = nc.add %1, %6 : tensor<256x128xf32>  // models/NanochatJax.cpp:100
    %8 = nc.mul %7, %7 : tensor<256x128xf32>  // models/NanochatJax.cpp:87
    %9 = nc.reduce sum %8 axes [0, 1] : tensor<256x128xf32> -> tensor<f32>  // models/NanochatJax.cpp:87
    %10 = nc.sqrt %9 : tensor<f32>  // models/NanochatJax.cpp:87
    %11 = nc.constant dense<9.99999993E-9> : tensor<f32>  // models/NanochatJax.cpp:87
    %12 = nc.add %10, %11 : tensor<f32>  // models/NanochatJax.cpp:87
    %13 = nc.broadcast %12 axes [] : tensor<f32> -> tensor<256x128xf32>  // models/NanochatJax.cpp:87
    %14 = nc.div %7, %13 : tensor<256x128xf32>  // models/NanochatJax.cpp:87
    %15 = nc.transpose %14 order [1, 0] : tensor<256x128xf32> -> tensor<128x256xf32>  // models/NanochatJax.cpp:89
    %16 = call @newton_schulz(%15) : (tensor<128x256xf32>) -> tensor<128x256xf32>  // models/NanochatJax.cpp:91
    %17 = call @newton_schulz(%16) : (tensor<128x256xf32>) -> tensor<128x256xf32>  // models/NanochatJax.cpp:91
    %18 = call @newton_schulz(%17) : (tensor<128x256xf32>) -> tensor<128x256xf32>  // models/NanochatJax.cpp:91
    %19 = call @newton_schulz(%18) : (tensor<128x256xf32>) -> tensor<128x256xf32>  // models/NanochatJax.cpp:91
    %20 = call @newton_schulz(%19) : (tensor<128x256xf32>) -> tensor<128x256xf32>  // models/NanochatJax.cpp:91
    %21 = nc.transpose %20 order [1, 0] : tensor<128x256xf32> -> tensor<256x128xf32>  // models/NanochatJax.cpp:92
    %22 = nc.constant dense<1.41421354> : tensor<256x128xf32>  // models/NanochatJax.cpp:92
    %23 = nc.mul %21, %22 : tensor<256x128xf32>  // models/NanochatJax.cpp:92
    %24 = nc.broadcast %decay axes [] : tensor<f32> -> tensor<256x128xf32>  // models/NanochatJax.cpp:103
    %25 = nc.mul %24, %arg0 : tensor<256x128xf32>  // models/NanochatJax.cpp:103
    %26 = nc.add %23, %25 : tensor<256x128xf32>  // models/NanochatJax.cpp:103
    %27 = nc.broadcast %rate axes [] : tensor<f32> -> tensor<256x128xf32>  // models/NanochatJax.cpp:103
    %28 = nc.mul %27, %26 : tensor<256x128xf32>  // models/NanochatJax.cpp:103
    %29 = nc.sub %arg0, %28 : tensor<256x128xf32>  // models/NanochatJax.cpp:103
    return %29, %4 : tensor<256x128xf32>, tensor<256x128xf32>
  }
  func.func private @muon.1(
      %arg0: tensor<128x256xf32>,
      %arg1: tensor<128x256xf32>,
      %arg2: tensor<128x256xf32>,
      %rate: tensor<f32>,
      %clip: tensor<f32>,
      %momentum: tensor<f32>,
      %decay: tensor<f32>) -> (
      tensor<128x256xf32>,
      tensor<128x256xf32>) {
    %0 = nc.broadcast %clip axes [] : tensor<f32> -> tensor<128x256xf32>  // models/NanochatJax.cpp:98
    %1 = nc.mul %arg1, %0 : tensor<128x256xf32>  // models/NanochatJax.cpp:98
    %2 = nc.broadcast %momentum axes [] : tensor<f32> -> tensor<128x256xf32>  // models/NanochatJax.cpp:99
    %3 = nc.mul %2, %arg2 : tensor<128x256xf32>  // models/NanochatJax.cpp:99
    %4 = nc.add %3, %1 : tensor<128x256xf32>  // models/NanochatJax.cpp:99
    %5 = nc.broadcast %momentum axes [] : tensor<f32> -> tensor<128x256xf32>  // models/NanochatJax.cpp:100
    %6 = nc.mul %5, %4 : tensor<128x256xf32>  // models/NanochatJax.cpp:100
    %7 = nc.add %1, %6 : tensor<128x256xf32>  // models/NanochatJax.cpp:100
    %8 = nc.mul %7, %7 : tensor<128x256xf32>  // models/NanochatJax.cpp:87
    %9 = nc.reduce sum %8 axes [0, 1] : tensor<128x256xf32> -> tensor<f32>  // models/NanochatJax.cpp:87
    %10 = nc.sqrt %9 : tensor<f32>  // models/NanochatJax.cpp:87
    %11 = nc.constant dense<9.99999993E-9> : tensor<f32>  // models/NanochatJax.cpp:87
    %12 = nc.add %10, %11 : tensor<f32>  // models/NanochatJax.cpp:87
    %13 = nc.broadcast %12 axes [] : tensor<f32> -> tensor<128x256xf32>  // models/NanochatJax.cpp:87
    %14 = nc.div %7, %13 : tensor<128x256xf32>  // models/NanochatJax.cpp:87
    %15 = call @newton_schulz(%14) : (tensor<128x256xf32>) -> tensor<128x256xf32>  // models/NanochatJax.cpp:91
    %16 = call @newton_schulz(%15) : (tensor<128x256xf32>) -> tensor<128x256xf32>  // models/NanochatJax.cpp:91
    %17 = call @newton_schulz(%16) : (tensor<128x256xf32>) -> tensor<128x256xf32>  // models/NanochatJax.cpp:91
    %18 = call @newton_schulz(%17) : (tensor<128x256xf32>) -> tensor<128x256xf32>  // models/NanochatJax.cpp:91
    %19 = call @newton_schulz(%18) : (tensor<128x256xf32>) -> tensor<128x256xf32>  // models/NanochatJax.cpp:91
    %20 = nc.broadcast %decay axes [] : tensor<f32> -> tensor<128x256xf32>  // models/NanochatJax.cpp:103
    %21 = nc.mul %20, %arg0 : tensor<128x256xf32>  // models/NanochatJax.cpp:103
    %22 = nc.add %19, %21 : tensor<128x256xf32>  // models/NanochatJax.cpp:103
    %23 = nc.broadcast %rate axes [] : tensor<f32> -> tensor<128x256xf32>  // models/NanochatJax.cpp:103
    %24 = nc.mul %23, %22 : tensor<128x256xf32>  // models/NanochatJax.cpp:103
    %25 = nc.sub %arg0, %24 : tensor<128x256xf32>  // models/NanochatJax.cpp:103
    return %25, %4 : tensor<128x256xf32>, tensor<128x256xf32>
  }
  func.func private @newton_schulz.1(%arg0: tensor<128x128xf32>) -> tensor<128x128xf32> {
    %0 = nc.transpose %arg0 order [1, 0] : tensor<128x128xf32> -> tensor<128x128xf32>  // models/NanochatJax.cpp:80
    %1 = nc.matmul %arg0, %0 : tensor<128x128xf32>, tensor<128x128xf32> -> tensor<128x128xf32>  // models/NanochatJax.cpp:80
    %2 = nc.matmul %1, %arg0 : tensor<128x128xf32>, tensor<128x128xf32> -> tensor<128x128xf32>  // models/NanochatJax.cpp:80
    %3 = nc.constant dense<1.500000e+00> : tensor<128x128xf32>  // models/NanochatJax.cpp:81
    %4 = nc.mul %3, %arg0 : tensor<128x128xf32>  // models/NanochatJax.cpp:81
    %5 = nc.constant dense<5.000000e-01> : tensor<128x128xf32>  // models/NanochatJax.cpp:81
    %6 = nc.mul %5, %2 : tensor<128x128xf32>  // models/NanochatJax.cpp:81
    %7 = nc.sub %4, %6 : tensor<128x128xf32>  // models/NanochatJax.cpp:81
    return %7 : tensor<128x128xf32>
  }
  func.func private @muon.2(
      %arg0: tensor<128x128xf32>,
      %arg1: tensor<128x128xf32>,
      %arg2: tensor<128x128xf32>,
      %rate: tensor<f32>,
      %clip: tensor<f32>,
      %momentum: tensor<f32>,
      %decay: tensor<f32>) -> (
      tensor<128x128xf32>,
      tensor<128x128xf32>) {
    %0 = nc.broadcast %clip axes [] : tensor<f32> -> tensor<128x128xf32>  // models/NanochatJax.cpp:98
    %1 = nc.mul %arg1, %0 : tensor<128x128xf32>  // models/NanochatJax.cpp:98
    %2 = nc.broadcast %momentum axes [] : tensor<f32> -> tensor<128x128xf32>  // models/NanochatJax.cpp:99
    %3 = nc.mul %2, %arg2 : tensor<128x128xf32>  // models/NanochatJax.cpp:99
    %4 = nc.add %3, %1 : tensor<128x128xf32>  // models/NanochatJax.cpp:99
    %5 = nc.broadcast %momentum axes [] : tensor<f32> -> tensor<128x128xf32>  // models/NanochatJax.cpp:100
    %6 = nc.mul %5, %4 : tensor<128x128xf32>  // models/NanochatJax.cpp:100
    %7 = nc.add %1, %6 : tensor<128x128xf32>  // models/NanochatJax.cpp:100
    %8 = nc.mul %7, %7 : tensor<128x128xf32>  // models/NanochatJax.cpp:87
    %9 = nc.reduce sum %8 axes [0, 1] : tensor<128x128xf32> -> tensor<f32>  // models/NanochatJax.cpp:87
    %10 = nc.sqrt %9 : tensor<f32>  // models/NanochatJax.cpp:87
    %11 = nc.constant dense<9.99999993E-9> : tensor<f32>  // models/NanochatJax.cpp:87
    %12 = nc.add %10, %11 : tensor<f32>  // models/NanochatJax.cpp:87
    %13 = nc.broadcast %12 axes [] : tensor<f32> -> tensor<128x128xf32>  // models/NanochatJax.cpp:87
    %14 = nc.div %7, %13 : tensor<128x128xf32>  // models/NanochatJax.cpp:87
    %15 = call @newton_schulz.1(%14) : (tensor<128x128xf32>) -> tensor<128x128xf32>  // models/NanochatJax.cpp:91
    %16 = call @newton_schulz.1(%15) : (tensor<128x128xf32>) -> tensor<128x128xf32>  // models/NanochatJax.cpp:91
    %17 = call @newton_schulz.1(%16) : (tensor<128x128xf32>) -> tensor<128x128xf32>  // models/NanochatJax.cpp:91
    %18 = call @newton_schulz.1(%17) : (tensor<128x128xf32>) -> tensor<128x128xf32>  // models/NanochatJax.cpp:91
    %19 = call @newton_schulz.1(%18) : (tensor<128x128xf32>) -> tensor<128x128xf32>  // models/NanochatJax.cpp:91
    %20 = nc.broadcast %decay axes [] : tensor<f32> -> tensor<128x128xf32>  // models/NanochatJax.cpp:103
    %21 = nc.mul %20, %arg0 : tensor<128x128xf32>  // models/NanochatJax.cpp:103
    %22 = nc.add %19, %21 : tensor<128x128xf32>  // models/NanochatJax.cpp:103
    %23 = nc.broadcast %rate axes [] : tensor<f32> -> tensor<128x128xf32>  // models/NanochatJax.cpp:103
    %24 = nc.mul %23, %22 : tensor<128x128xf32>  // models/NanochatJax.cpp:103
    %25 = nc.sub %arg0, %24 : tensor<128x128xf32>  // models/NanochatJax.cpp:103
    return %25, %4 : tensor<128x128xf32>, tensor<128x128xf32>
  }
  func.func private @newton_schulz.2(%arg0: tensor<128x512xf32>) -> tensor<128x512xf32> {
    %0 = nc.transpose %arg0 order [1, 0] : tensor<128x512xf32> -> tensor<512x128xf32>  // models/NanochatJax.cpp:80
    %1 = nc.matmul %arg0, %0 : tensor<128x512xf32>, tensor<512x128xf32> -> tensor<128x128xf32>  // models/NanochatJax.cpp:80
    %2 = nc.matmul %1, %arg0 : tensor<128x128xf32>, tensor<128x512xf32> -> tensor<128x512xf32>  // models/NanochatJax.cpp:80
    %3 = nc.constant dense<1.500000e+00> : tensor<128x512xf32>  // models/NanochatJax.cpp:81
    %4 = nc.mul %3, %arg0 : tensor<128x512xf32>  // models/NanochatJax.cpp:81
    %5 = nc.constant dense<5.000000e-01> : tensor<128x512xf32>  // models/NanochatJax.cpp:81
    %6 = nc.mul %5, %2 : tensor<128x512xf32>  // models/NanochatJax.cpp:81
    %7 = nc.sub %4, %6 : tensor<128x512xf32>  // models/NanochatJax.cpp:81
    return %7 : tensor<128x512xf32>
  }
  func.func private @muon.3(
      %arg0: tensor<128x512xf32>,
      %arg1: tensor<128x512xf32>,
      %arg2: tensor<128x512xf32>,
      %rate: tensor<f32>,
      %clip: tensor<f32>,
      %momentum: tensor<f32>,
      %decay: tensor<f32>) -> (
      tensor<128x512xf32>,
      tensor<128x512xf32>) {
    %0 = nc.broadcast %clip axes [] : tensor<f32> -> tensor<128x512xf32>  // models/NanochatJax.cpp:98
    %1 = nc.mul %arg1, %0 : tensor<128x512xf32>  // models/NanochatJax.cpp:98
    %2 = nc.broadcast %momentum axes [] : tensor<f32> -> tensor<128x512xf32>  // models/NanochatJax.cpp:99
    %3 = nc.mul %2, %arg2 : tensor<128x512xf32>  // models/NanochatJax.cpp:99
    %4 = nc.add %3, %1 : tensor<128x512xf32>  // models/NanochatJax.cpp:99
    %5 = nc.broadcast %momentum axes [] : tensor<f32> -> tensor<128x512xf32>  // models/NanochatJax.cpp:100
    %6 = nc.mul %5, %4 : tensor<128x512xf32>  // models/NanochatJax.cpp:100
    %7 = nc.add %1, %6 : tensor<128x512xf32>  // models/NanochatJax.cpp:100
    %8 = nc.mul %7, %7 : tensor<128x512xf32>  // models/NanochatJax.cpp:87
    %9 = nc.reduce sum %8 axes [0, 1] : tensor<128x512xf32> -> tensor<f32>  // models/NanochatJax.cpp:87
    %10 = nc.sqrt %9 : tensor<f32>  // models/NanochatJax.cpp:87
    %11 = nc.constant dense<9.99999993E-9> : tensor<f32>  // models/NanochatJax.cpp:87
    %12 = nc.add %10, %11 : tensor<f32>  // models/NanochatJax.cpp:87
    %13 = nc.broadcast %12 axes [] : tensor<f32> -> tensor<128x512xf32>  // models/NanochatJax.cpp:87
    %14 = nc.div %7, %13 : tensor<128x512xf32>  // models/NanochatJax.cpp:87
    %15 = call @newton_schulz.2(%14) : (tensor<128x512xf32>) -> tensor<128x512xf32>  // models/NanochatJax.cpp:91
    %16 = call @newton_schulz.2(%15) : (tensor<128x512xf32>) -> tensor<128x512xf32>  // models/NanochatJax.cpp:91
    %17 = call @newton_schulz.2(%16) : (tensor<128x512xf32>) -> tensor<128x512xf32>  // models/NanochatJax.cpp:91
    %18 = call @newton_schulz.2(%17) : (tensor<128x512xf32>) -> tensor<128x512xf32>  // models/NanochatJax.cpp:91
    %19 = call @newton_schulz.2(%18) : (tensor<128x512xf32>) -> tensor<128x512xf32>  // models/NanochatJax.cpp:91
    %20 = nc.broadcast %decay axes [] : tensor<f32> -> tensor<128x512xf32>  // models/NanochatJax.cpp:103
    %21 = nc.mul %20, %arg0 : tensor<128x512xf32>  // models/NanochatJax.cpp:103
    %22 = nc.add %19, %21 : tensor<128x512xf32>  // models/NanochatJax.cpp:103
    %23 = nc.broadcast %rate axes [] : tensor<f32> -> tensor<128x512xf32>  // models/NanochatJax.cpp:103
    %24 = nc.mul %23, %22 : tensor<128x512xf32>  // models/NanochatJax.cpp:103
    %25 = nc.sub %arg0, %24 : tensor<128x512xf32>  // models/NanochatJax.cpp:103
    return %25, %4 : tensor<128x512xf32>, tensor<128x512xf32>
  }
  func.func private @muon.4(
      %arg0: tensor<512x128xf32>,
      %arg1: tensor<512x128xf32>,
      %arg2: tensor<512x128xf32>,
      %rate: tensor<f32>,
      %clip: tensor<f32>,
      %momentum: tensor<f32>,
      %decay: tensor<f32>) -> (
      tensor<512x128xf32>,
      tensor<512x128xf32>) {
    %0 = nc.broadcast %clip axes [] : tensor<f32> -> tensor<512x128xf32>  // models/NanochatJax.cpp:98
    %1 = nc.mul %arg1, %0 : tensor<512x128xf32>  // models/NanochatJax.cpp:98
    %2 = nc.broadcast %momentum axes [] : tensor<f32> -> tensor<512x128xf32>  // models/NanochatJax.cpp:99
    %3 = nc.mul %2, %arg2 : tensor<512x128xf32>  // models/NanochatJax.cpp:99
    %4 = nc.add %3, %1 : tensor<512x128xf32>  // models/NanochatJax.cpp:99
    %5 = nc.broadcast %momentum axes [] : tensor<f32> -> tensor<512x128xf32>  // models/NanochatJax.cpp:100
    %6 = nc.mul %5, %4 : tensor<512x128xf32>  // models/NanochatJax.cpp:100
    %7 = nc.add %1, %6 : tensor<512x128xf32>  // models/NanochatJax.cpp:100
    %8 = nc.mul %7, %7 : tensor<512x128xf32>  // models/NanochatJax.cpp:87
    %9 = nc.reduce sum %8 axes [0, 1] : tensor<512x128xf32> -> tensor<f32>  // models/NanochatJax.cpp:87
    %10 = nc.sqrt %9 : tensor<f32>  // models/NanochatJax.cpp:87
    %11 = nc.constant dense<9.99999993E-9> : tensor<f32>  // models/NanochatJax.cpp:87
    %12 = nc.add %10, %11 : tensor<f32>  // models/NanochatJax.cpp:87
    %13 = nc.broadcast %12 axes [] : tensor<f32> -> tensor<512x128xf32>  // models/NanochatJax.cpp:87
    %14 = nc.div %7, %13 : tensor<512x128xf32>  // models/NanochatJax.cpp:87
    %15 = nc.transpose %14 order [1, 0] : tensor<512x128xf32> -> tensor<128x512xf32>  // models/NanochatJax.cpp:89
    %16 = call @newton_schulz.2(%15) : (tensor<128x512xf32>) -> tensor<128x512xf32>  // models/NanochatJax.cpp:91
    %17 = call @newton_schulz.2(%16) : (tensor<128x512xf32>) -> tensor<128x512xf32>  // models/NanochatJax.cpp:91
    %18 = call @newton_schulz.2(%17) : (tensor<128x512xf32>) -> tensor<128x512xf32>  // models/NanochatJax.cpp:91
    %19 = call @newton_schulz.2(%18) : (tensor<128x512xf32>) -> tensor<128x512xf32>  // models/NanochatJax.cpp:91
    %20 = call @newton_schulz.2(%19) : (tensor<128x512xf32>) -> tensor<128x512xf32>  // models/NanochatJax.cpp:91
    %21 = nc.transpose %20 order [1, 0] : tensor<128x512xf32> -> tensor<512x128xf32>  // models/NanochatJax.cpp:92
    %22 = nc.constant dense<2.000000e+00> : tensor<512x128xf32>  // models/NanochatJax.cpp:92
    %23 = nc.mul %21, %22 : tensor<512x128xf32>  // models/NanochatJax.cpp:92
    %24 = nc.broadcast %decay axes [] : tensor<f32> -> tensor<512x128xf32>  // models/NanochatJax.cpp:103
    %25 = nc.mul %24, %arg0 : tensor<512x128xf32>  // models/NanochatJax.cpp:103
    %26 = nc.add %23, %25 : tensor<512x128xf32>  // models/NanochatJax.cpp:103
    %27 = nc.broadcast %rate axes [] : tensor<f32> -> tensor<512x128xf32>  // models/NanochatJax.cpp:103
    %28 = nc.mul %27, %26 : tensor<512x128xf32>  // models/NanochatJax.cpp:103
    %29 = nc.sub %arg0, %28 : tensor<512x128xf32>  // models/NanochatJax.cpp:103
    return %29, %4 : tensor<512x128xf32>, tensor<512x128xf32>
  }
  func.func private @muon.5(
      %arg0: tensor<f32>,
      %arg1: tensor<f32>,
      %arg2: tensor<f32>,
      %rate: tensor<f32>,
      %clip: tensor<f32>,
      %momentum: tensor<f32>,
      %decay: tensor<f32>) -> (
      tensor<f32>,
      tensor<f32>) {
    %0 = nc.mul %arg1, %clip : tensor<f32>  // models/NanochatJax.cpp:98
    %1 = nc.mul %momentum, %arg2 : tensor<f32>  // models/NanochatJax.cpp:99
    %2 = nc.add %1, %0 : tensor<f32>  // models/NanochatJax.cpp:99
    %3 = nc.mul %momentum, %2 : tensor<f32>  // models/NanochatJax.cpp:100
    %4 = nc.add %0, %3 : tensor<f32>  // models/NanochatJax.cpp:100
    %5 = nc.mul %decay, %arg0 : tensor<f32>  // models/NanochatJax.cpp:103
    %6 = nc.add %4, %5 : tensor<f32>  // models/NanochatJax.cpp:103
    %7 = nc.mul %rate, %6 : tensor<f32>  // models/NanochatJax.cpp:103
    %8 = nc.sub %arg0, %7 : tensor<f32>  // models/NanochatJax.cpp:103
    return %8, %2 : tensor<f32>, tensor<f32>
  }
  func.func private @muon.6(
      %arg0: tensor<128xf32>,
      %arg1: tensor<128xf32>,
      %arg2: tensor<128xf32>,
      %rate: tensor<f32>,
      %clip: tensor<f32>,
      %momentum: tensor<f32>,
      %decay: tensor<f32>) -> (
      tensor<128xf32>,
      tensor<128xf32>) {
    %0 = nc.broadcast %clip axes [] : tensor<f32> -> tensor<128xf32>  // models/NanochatJax.cpp:98
    %1 = nc.mul %arg1, %0 : tensor<128xf32>  // models/NanochatJax.cpp:98
    %2 = nc.broadcast %momentum axes [] : tensor<f32> -> tensor<128xf32>  // models/NanochatJax.cpp:99
    %3 = nc.mul %2, %arg2 : tensor<128xf32>  // models/NanochatJax.cpp:99
    %4 = nc.add %3, %1 : tensor<128xf32>  // models/NanochatJax.cpp:99
    %5 = nc.broadcast %momentum axes [] : tensor<f32> -> tensor<128xf32>  // models/NanochatJax.cpp:100
    %6 = nc.mul %5, %4 : tensor<128xf32>  // models/NanochatJax.cpp:100
    %7 = nc.add %1, %6 : tensor<128xf32>  // models/NanochatJax.cpp:100
    %8 = nc.broadcast %decay axes [] : tensor<f32> -> tensor<128xf32>  // models/NanochatJax.cpp:103
    %9 = nc.mul %8, %arg0 : tensor<128xf32>  // models/NanochatJax.cpp:103
    %10 = nc.add %7, %9 : tensor<128xf32>  // models/NanochatJax.cpp:103
    %11 = nc.broadcast %rate axes [] : tensor<f32> -> tensor<128xf32>  // models/NanochatJax.cpp:103
    %12 = nc.mul %11, %10 : tensor<128xf32>  // models/NanochatJax.cpp:103
    %13 = nc.sub %arg0, %12 : tensor<128xf32>  // models/NanochatJax.cpp:103
    return %13, %4 : tensor<128xf32>, tensor<128xf32>
  }
  func.func @train_step(
      %embed.embed.embedding: tensor<256x128xf32> {nc.name = "embed.embed.embedding", nc.role = "parameter"},
      %value_embed.table: tensor<256x128xf32> {nc.name = "value_embed.table", nc.role = "parameter"},
      %lm_head.kernel: tensor<128x256xf32> {nc.name = "lm_head.kernel", nc.role = "parameter"},
      %layers.0.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "layers.0.attention.q_proj.kernel", nc.role = "parameter"},
      %layers.0.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "layers.0.attention.k_proj.kernel", nc.role = "parameter"},
      %layers.0.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "layers.0.attention.v_proj.kernel", nc.role = "parameter"},
      %layers.0.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "layers.0.attention.out_proj.kernel", nc.role = "parameter"},
      %layers.0.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "layers.0.ffn.gate_proj.kernel", nc.role = "parameter"},
      %layers.0.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "layers.0.ffn.down_proj.kernel", nc.role = "parameter"},
      %layers.0.alpha_attn: tensor<f32> {nc.name = "layers.0.alpha_attn", nc.role = "parameter"},
      %layers.0.alpha_ffn: tensor<f32> {nc.name = "layers.0.alpha_ffn", nc.role = "parameter"},
      %layers.0.smear.raw_alpha: tensor<128xf32> {nc.name = "layers.0.smear.raw_alpha", nc.role = "parameter"},
      %layers.0.backout.raw_beta: tensor<128xf32> {nc.name = "layers.0.backout.raw_beta", nc.role = "parameter"},
      %layers.1.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "layers.1.attention.q_proj.kernel", nc.role = "parameter"},
      %layers.1.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "layers.1.attention.k_proj.kernel", nc.role = "parameter"},
      %layers.1.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "layers.1.attention.v_proj.kernel", nc.role = "parameter"},
      %layers.1.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "layers.1.attention.out_proj.kernel", nc.role = "parameter"},
      %layers.1.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "layers.1.ffn.gate_proj.kernel", nc.role = "parameter"},
      %layers.1.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "layers.1.ffn.down_proj.kernel", nc.role = "parameter"},
      %layers.1.alpha_attn: tensor<f32> {nc.name = "layers.1.alpha_attn", nc.role = "parameter"},
      %layers.1.alpha_ffn: tensor<f32> {nc.name = "layers.1.alpha_ffn", nc.role = "parameter"},
      %layers.1.smear.raw_alpha: tensor<128xf32> {nc.name = "layers.1.smear.raw_alpha", nc.role = "parameter"},
      %layers.1.backout.raw_beta: tensor<128xf32> {nc.name = "layers.1.backout.raw_beta", nc.role = "parameter"},
      %layers.2.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "layers.2.attention.q_proj.kernel", nc.role = "parameter"},
      %layers.2.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "layers.2.attention.k_proj.kernel", nc.role = "parameter"},
      %layers.2.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "layers.2.attention.v_proj.kernel", nc.role = "parameter"},
      %layers.2.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "layers.2.attention.out_proj.kernel", nc.role = "parameter"},
      %layers.2.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "layers.2.ffn.gate_proj.kernel", nc.role = "parameter"},
      %layers.2.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "layers.2.ffn.down_proj.kernel", nc.role = "parameter"},
      %layers.2.alpha_attn: tensor<f32> {nc.name = "layers.2.alpha_attn", nc.role = "parameter"},
      %layers.2.alpha_ffn: tensor<f32> {nc.name = "layers.2.alpha_ffn", nc.role = "parameter"},
      %layers.2.smear.raw_alpha: tensor<128xf32> {nc.name = "layers.2.smear.raw_alpha", nc.role = "parameter"},
      %layers.2.backout.raw_beta: tensor<128xf32> {nc.name = "layers.2.backout.raw_beta", nc.role = "parameter"},
      %layers.3.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "layers.3.attention.q_proj.kernel", nc.role = "parameter"},
      %layers.3.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "layers.3.attention.k_proj.kernel", nc.role = "parameter"},
      %layers.3.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "layers.3.attention.v_proj.kernel", nc.role = "parameter"},
      %layers.3.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "layers.3.attention.out_proj.kernel", nc.role = "parameter"},
      %layers.3.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "layers.3.ffn.gate_proj.kernel", nc.role = "parameter"},
      %layers.3.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "layers.3.ffn.down_proj.kernel", nc.role = "parameter"},
      %layers.3.alpha_attn: tensor<f32> {nc.name = "layers.3.alpha_attn", nc.role = "parameter"},
      %layers.3.alpha_ffn: tensor<f32> {nc.name = "layers.3.alpha_ffn", nc.role = "parameter"},
      %layers.3.smear.raw_alpha: tensor<128xf32> {nc.name = "layers.3.smear.raw_alpha", nc.role = "parameter"},
      %layers.3.backout.raw_beta: tensor<128xf32> {nc.name = "layers.3.backout.raw_beta", nc.role = "parameter"},
      %tokens: tensor<128x64xi32> {nc.batch_axis = 0 : i64, nc.name = "tokens", nc.range = array<i64: 0, 256>, nc.role = "input", nc.time_axis = 1 : i64},
      %targets: tensor<128x64xi32> {nc.batch_axis = 0 : i64, nc.name = "targets", nc.range = array<i64: -2147483648, 256>, nc.role = "input", nc.time_axis = 1 : i64},
      %weights: tensor<128x64xf32> {nc.batch_axis = 0 : i64, nc.default = 1.000000e+00 : f64, nc.name = "weights", nc.role = "input", nc.time_axis = 1 : i64},
      %step: tensor<i32> {nc.name = "step", nc.role = "state"},
      %learning_rate: tensor<f32> {nc.default = 2.000000e-02 : f64, nc.name = "learning_rate", nc.role = "hyperparameter"},
      %warmup_steps: tensor<i32> {nc.default = 0 : i64, nc.name = "warmup_steps", nc.role = "hyperparameter"},
      %total_steps: tensor<i32> {nc.default = 2000 : i64, nc.name = "total_steps", nc.role = "hyperparameter"},
      %min_lr_ratio: tensor<f32> {nc.default = 1.000000e-01 : f64, nc.name = "min_lr_ratio", nc.role = "hyperparameter"},
      %grad_clip_norm: tensor<f32> {nc.default = 1.000000e+00 : f64, nc.name = "grad_clip_norm", nc.role = "hyperparameter"},
      %muon_momentum: tensor<f32> {nc.default = 0.94999999999999996 : f64, nc.name = "muon_momentum", nc.role = "hyperparameter"},
      %muon_weight_decay: tensor<f32> {nc.default = 1.000000e-02 : f64, nc.name = "muon_weight_decay", nc.role = "hyperparameter"},
      %first.embed.embed.embedding: tensor<256x128xf32> {nc.name = "first.embed.embed.embedding", nc.role = "state"},
      %first.value_embed.table: tensor<256x128xf32> {nc.name = "first.value_embed.table", nc.role = "state"},
      %first.lm_head.kernel: tensor<128x256xf32> {nc.name = "first.lm_head.kernel", nc.role = "state"},
      %first.layers.0.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "first.layers.0.attention.q_proj.kernel", nc.role = "state"},
      %first.layers.0.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "first.layers.0.attention.k_proj.kernel", nc.role = "state"},
      %first.layers.0.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "first.layers.0.attention.v_proj.kernel", nc.role = "state"},
      %first.layers.0.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "first.layers.0.attention.out_proj.kernel", nc.role = "state"},
      %first.layers.0.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "first.layers.0.ffn.gate_proj.kernel", nc.role = "state"},
      %first.layers.0.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "first.layers.0.ffn.down_proj.kernel", nc.role = "state"},
      %first.layers.0.alpha_attn: tensor<f32> {nc.name = "first.layers.0.alpha_attn", nc.role = "state"},
      %first.layers.0.alpha_ffn: tensor<f32> {nc.name = "first.layers.0.alpha_ffn", nc.role = "state"},
      %first.layers.0.smear.raw_alpha: tensor<128xf32> {nc.name = "first.layers.0.smear.raw_alpha", nc.role = "state"},
      %first.layers.0.backout.raw_beta: tensor<128xf32> {nc.name = "first.layers.0.backout.raw_beta", nc.role = "state"},
      %first.layers.1.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "first.layers.1.attention.q_proj.kernel", nc.role = "state"},
      %first.layers.1.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "first.layers.1.attention.k_proj.kernel", nc.role = "state"},
      %first.layers.1.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "first.layers.1.attention.v_proj.kernel", nc.role = "state"},
      %first.layers.1.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "first.layers.1.attention.out_proj.kernel", nc.role = "state"},
      %first.layers.1.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "first.layers.1.ffn.gate_proj.kernel", nc.role = "state"},
      %first.layers.1.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "first.layers.1.ffn.down_proj.kernel", nc.role = "state"},
      %first.layers.1.alpha_attn: tensor<f32> {nc.name = "first.layers.1.alpha_attn", nc.role = "state"},
      %first.layers.1.alpha_ffn: tensor<f32> {nc.name = "first.layers.1.alpha_ffn", nc.role = "state"},
      %first.layers.1.smear.raw_alpha: tensor<128xf32> {nc.name = "first.layers.1.smear.raw_alpha", nc.role = "state"},
      %first.layers.1.backout.raw_beta: tensor<128xf32> {nc.name = "first.layers.1.backout.raw_beta", nc.role = "state"},
      %first.layers.2.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "first.layers.2.attention.q_proj.kernel", nc.role = "state"},
      %first.layers.2.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "first.layers.2.attention.k_proj.kernel", nc.role = "state"},
      %first.layers.2.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "first.layers.2.attention.v_proj.kernel", nc.role = "state"},
      %first.layers.2.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "first.layers.2.attention.out_proj.kernel", nc.role = "state"},
      %first.layers.2.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "first.layers.2.ffn.gate_proj.kernel", nc.role = "state"},
      %first.layers.2.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "first.layers.2.ffn.down_proj.kernel", nc.role = "state"},
      %first.layers.2.alpha_attn: tensor<f32> {nc.name = "first.layers.2.alpha_attn", nc.role = "state"},
      %first.layers.2.alpha_ffn: tensor<f32> {nc.name = "first.layers.2.alpha_ffn", nc.role = "state"},
      %first.layers.2.smear.raw_alpha: tensor<128xf32> {nc.name = "first.layers.2.smear.raw_alpha", nc.role = "state"},
      %first.layers.2.backout.raw_beta: tensor<128xf32> {nc.name = "first.layers.2.backout.raw_beta", nc.role = "state"},
      %first.layers.3.attention.q_proj.kernel: tensor<128x128xf32> {nc.name = "first.layers.3.attention.q_proj.kernel", nc.role = "state"},
      %first.layers.3.attention.k_proj.kernel: tensor<128x128xf32> {nc.name = "first.layers.3.attention.k_proj.kernel", nc.role = "state"},
      %first.layers.3.attention.v_proj.kernel: tensor<128x128xf32> {nc.name = "first.layers.3.attention.v_proj.kernel", nc.role = "state"},
      %first.layers.3.attention.out_proj.kernel: tensor<128x128xf32> {nc.name = "first.layers.3.attention.out_proj.kernel", nc.role = "state"},
      %first.layers.3.ffn.gate_proj.kernel: tensor<128x512xf32> {nc.name = "first.layers.3.ffn.gate_proj.kernel", nc.role = "state"},
      %first.layers.3.ffn.down_proj.kernel: tensor<512x128xf32> {nc.name = "first.layers.3.ffn.down_proj.kernel", nc.role = "state"},
      %first.layers.3.alpha_attn: tensor<f32> {nc.name = "first.layers.3.alpha_attn", nc.role = "state"},
      %first.layers.3.alpha_ffn: tensor<f32> {nc.name = "first.layers.3.alpha_ffn", nc.role = "state"},
      %first.layers.3.smear.raw_alpha: tensor<128xf32> {nc.name = "first.layers.3.smear.raw_alpha", nc.role = "state"},
      %first.layers.3.backout.raw_beta: tensor<128xf32> {nc.name = "first.layers.3.backout.raw_beta", nc.role = "state"}) -> (
      tensor<f32> {nc.name = "loss"},
      tensor<256x128xf32> {nc.name = "embed.embed.embedding"},
      tensor<256x128xf32> {nc.name = "first.embed.embed.embedding"},
      tensor<256x128xf32> {nc.name = "value_embed.table"},
      tensor<256x128xf32> {nc.name = "first.value_embed.table"},
      tensor<128x256xf32> {nc.name = "lm_head.kernel"},
      tensor<128x256xf32> {nc.name = "first.lm_head.kernel"},
      tensor<128x128xf32> {nc.name = "layers.0.attention.q_proj.kernel"},
      tensor<128x128xf32> {nc.name = "first.layers.0.attention.q_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.0.attention.k_proj.kernel"},
      tensor<128x128xf32> {nc.name = "first.layers.0.attention.k_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.0.attention.v_proj.kernel"},
      tensor<128x128xf32> {nc.name = "first.layers.0.attention.v_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.0.attention.out_proj.kernel"},
      tensor<128x128xf32> {nc.name = "first.layers.0.attention.out_proj.kernel"},
      tensor<128x512xf32> {nc.name = "layers.0.ffn.gate_proj.kernel"},
      tensor<128x512xf32> {nc.name = "first.layers.0.ffn.gate_proj.kernel"},
      tensor<512x128xf32> {nc.name = "layers.0.ffn.down_proj.kernel"},
      tensor<512x128xf32> {nc.name = "first.layers.0.ffn.down_proj.kernel"},
      tensor<f32> {nc.name = "layers.0.alpha_attn"},
      tensor<f32> {nc.name = "first.layers.0.alpha_attn"},
      tensor<f32> {nc.name = "layers.0.alpha_ffn"},
      tensor<f32> {nc.name = "first.layers.0.alpha_ffn"},
      tensor<128xf32> {nc.name = "layers.0.smear.raw_alpha"},
      tensor<128xf32> {nc.name = "first.layers.0.smear.raw_alpha"},
      tensor<128xf32> {nc.name = "layers.0.backout.raw_beta"},
      tensor<128xf32> {nc.name = "first.layers.0.backout.raw_beta"},
      tensor<128x128xf32> {nc.name = "layers.1.attention.q_proj.kernel"},
      tensor<128x128xf32> {nc.name = "first.layers.1.attention.q_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.1.attention.k_proj.kernel"},
      tensor<128x128xf32> {nc.name = "first.layers.1.attention.k_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.1.attention.v_proj.kernel"},
      tensor<128x128xf32> {nc.name = "first.layers.1.attention.v_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.1.attention.out_proj.kernel"},
      tensor<128x128xf32> {nc.name = "first.layers.1.attention.out_proj.kernel"},
      tensor<128x512xf32> {nc.name = "layers.1.ffn.gate_proj.kernel"},
      tensor<128x512xf32> {nc.name = "first.layers.1.ffn.gate_proj.kernel"},
      tensor<512x128xf32> {nc.name = "layers.1.ffn.down_proj.kernel"},
      tensor<512x128xf32> {nc.name = "first.layers.1.ffn.down_proj.kernel"},
      tensor<f32> {nc.name = "layers.1.alpha_attn"},
      tensor<f32> {nc.name = "first.layers.1.alpha_attn"},
      tensor<f32> {nc.name = "layers.1.alpha_ffn"},
      tensor<f32> {nc.name = "first.layers.1.alpha_ffn"},
      tensor<128xf32> {nc.name = "layers.1.smear.raw_alpha"},
      tensor<128xf32> {nc.name = "first.layers.1.smear.raw_alpha"},
      tensor<128xf32> {nc.name = "layers.1.backout.raw_beta"},
      tensor<128xf32> {nc.name = "first.layers.1.backout.raw_beta"},
      tensor<128x128xf32> {nc.name = "layers.2.attention.q_proj.kernel"},
      tensor<128x128xf32> {nc.name = "first.layers.2.attention.q_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.2.attention.k_proj.kernel"},
      tensor<128x128xf32> {nc.name = "first.layers.2.attention.k_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.2.attention.v_proj.kernel"},
      tensor<128x128xf32> {nc.name = "first.layers.2.attention.v_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.2.attention.out_proj.kernel"},
      tensor<128x128xf32> {nc.name = "first.layers.2.attention.out_proj.kernel"},
      tensor<128x512xf32> {nc.name = "layers.2.ffn.gate_proj.kernel"},
      tensor<128x512xf32> {nc.name = "first.layers.2.ffn.gate_proj.kernel"},
      tensor<512x128xf32> {nc.name = "layers.2.ffn.down_proj.kernel"},
      tensor<512x128xf32> {nc.name = "first.layers.2.ffn.down_proj.kernel"},
      tensor<f32> {nc.name = "layers.2.alpha_attn"},
      tensor<f32> {nc.name = "first.layers.2.alpha_attn"},
      tensor<f32> {nc.name = "layers.2.alpha_ffn"},
      tensor<f32> {nc.name = "first.layers.2.alpha_ffn"},
      tensor<128xf32> {nc.name = "layers.2.smear.raw_alpha"},
      tensor<128xf32> {nc.name = "first.layers.2.smear.raw_alpha"},
      tensor<128xf32> {nc.name = "layers.2.backout.raw_beta"},
      tensor<128xf32> {nc.name = "first.layers.2.backout.raw_beta"},
      tensor<128x128xf32> {nc.name = "layers.3.attention.q_proj.kernel"},
      tensor<128x128xf32> {nc.name = "first.layers.3.attention.q_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.3.attention.k_proj.kernel"},
      tensor<128x128xf32> {nc.name = "first.layers.3.attention.k_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.3.attention.v_proj.kernel"},
      tensor<128x128xf32> {nc.name = "first.layers.3.attention.v_proj.kernel"},
      tensor<128x128xf32> {nc.name = "layers.3.attention.out_proj.kernel"},
      tensor<128x128xf32> {nc.name = "first.layers.3.attention.out_proj.kernel"},
      tensor<128x512xf32> {nc.name = "layers.3.ffn.gate_proj.kernel"},
      tensor<128x512xf32> {nc.name = "first.layers.3.ffn.gate_proj.kernel"},
      tensor<512x128xf32> {nc.name = "layers.3.ffn.down_proj.kernel"},
      tensor<512x128xf32> {nc.name = "first.layers.3.ffn.down_proj.kernel"},
      tensor<f32> {nc.name = "layers.3.alpha_attn"},
      tensor<f32> {nc.name = "first.layers.3.alpha_attn"},
      tensor<f32> {nc.name = "layers.3.alpha_ffn"},
      tensor<f32> {nc.name = "first.layers.3.alpha_ffn"},
      tensor<128xf32> {nc.name = "layers.3.smear.raw_alpha"},
      tensor<128xf32> {nc.name = "first.layers.3.smear.raw_alpha"},
      tensor<128xf32> {nc.name = "layers.3.backout.raw_beta"},
      tensor<128xf32> {nc.name = "first.layers.3.backout.raw_beta"},
      tensor<i32> {nc.name = "step"},
      tensor<f32> {nc.name = "metric.learning_rate"},
      tensor<f32> {nc.name = "grad_norm"}) {
    %0:45 = nc.grad @mean_loss(%embed.embed.embedding, %value_embed.table, %lm_head.kernel, %layers.0.attention.q_proj.kernel, %layers.0.attention.k_proj.kernel, %layers.0.attention.v_proj.kernel, %layers.0.attention.out_proj.kernel, %layers.0.ffn.gate_proj.kernel, %layers.0.ffn.down_proj.kernel, %layers.0.alpha_attn, %layers.0.alpha_ffn, %layers.0.smear.raw_alpha, %layers.0.backout.raw_beta, %layers.1.attention.q_proj.kernel, %layers.1.attention.k_proj.kernel, %layers.1.attention.v_proj.kernel, %layers.1.attention.out_proj.kernel, %layers.1.ffn.gate_proj.kernel, %layers.1.ffn.down_proj.kernel, %layers.1.alpha_attn, %layers.1.alpha_ffn, %layers.1.smear.raw_alpha, %layers.1.backout.raw_beta, %layers.2.attention.q_proj.kernel, %layers.2.attention.k_proj.kernel, %layers.2.attention.v_proj.kernel, %layers.2.attention.out_proj.kernel, %layers.2.ffn.gate_proj.kernel, %layers.2.ffn.down_proj.kernel, %layers.2.alpha_attn, %layers.2.alpha_ffn, %layers.2.smear.raw_alpha, %layers.2.backout.raw_beta, %layers.3.attention.q_proj.kernel, %layers.3.attention.k_proj.kernel, %layers.3.attention.v_proj.kernel, %layers.3.attention.out_proj.kernel, %layers.3.ffn.gate_proj.kernel, %layers.3.ffn.down_proj.kernel, %layers.3.alpha_attn, %layers.3.alpha_ffn, %layers.3.smear.raw_alpha, %layers.3.backout.raw_beta, %tokens, %targets, %weights) wrt [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42] : (tensor<256x128xf32>, tensor<256x128xf32>, tensor<128x256xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x64xi32>, tensor<128x64xi32>, tensor<128x64xf32>) -> (tensor<f32>, tensor<128x64xf32>, tensor<256x128xf32>, tensor<256x128xf32>, tensor<128x256xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>)  // models/Entries.cpp:59
    %1 = nc.convert %step : tensor<i32> -> tensor<f32>  // models/Entries.cpp:97
    %2 = nc.convert %warmup_steps : tensor<i32> -> tensor<f32>  // models/Optimizers.cpp:28
    %3 = nc.convert %total_steps : tensor<i32> -> tensor<f32>  // models/Optimizers.cpp:29
    %4 = nc.constant dense<1.000000e+00> : tensor<f32>  // models/Optimizers.cpp:30
    %5 = nc.max %2, %4 : tensor<f32>  // models/Optimizers.cpp:30
    %6 = nc.div %1, %5 : tensor<f32>  // models/Optimizers.cpp:30
    %7 = nc.sub %1, %2 : tensor<f32>  // models/Optimizers.cpp:31
    %8 = nc.sub %3, %2 : tensor<f32>  // models/Optimizers.cpp:32
    %9 = nc.constant dense<1.000000e+00> : tensor<f32>  // models/Optimizers.cpp:32
    %10 = nc.max %8, %9 : tensor<f32>  // models/Optimizers.cpp:32
    %11 = nc.div %7, %10 : tensor<f32>  // models/Optimizers.cpp:32
    %12 = nc.constant dense<1.000000e+00> : tensor<f32>  // models/Optimizers.cpp:32
    %13 = nc.min %11, %12 : tensor<f32>  // models/Optimizers.cpp:32
    %14 = nc.constant dense<3.14159274> : tensor<f32>  // models/Optimizers.cpp:33
    %15 = nc.mul %14, %13 : tensor<f32>  // models/Optimizers.cpp:33
    %16 = nc.cos %15 : tensor<f32>  // models/Optimizers.cpp:33
    %17 = nc.constant dense<1.000000e+00> : tensor<f32>  // models/Optimizers.cpp:33
    %18 = nc.add %17, %16 : tensor<f32>  // models/Optimizers.cpp:33
    %19 = nc.constant dense<2.000000e+00> : tensor<f32>  // models/Optimizers.cpp:33
    %20 = nc.div %18, %19 : tensor<f32>  // models/Optimizers.cpp:33
    %21 = nc.constant dense<1.000000e+00> : tensor<f32>  // models/Optimizers.cpp:34
    %22 = nc.sub %21, %min_lr_ratio : tensor<f32>  // models/Optimizers.cpp:34
    %23 = nc.mul %22, %20 : tensor<f32>  // models/Optimizers.cpp:34
    %24 = nc.add %min_lr_ratio, %23 : tensor<f32>  // models/Optimizers.cpp:34
    %25 = nc.compare lt %1, %2 : tensor<f32>  // models/Optimizers.cpp:35
    %26 = nc.select %25, %6, %24 : tensor<f32>  // models/Optimizers.cpp:35
    %27 = nc.mul %learning_rate, %26 : tensor<f32>  // models/Optimizers.cpp:35
    %28 = call @sum_of_squares(%0#2) : (tensor<256x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %29 = call @sum_of_squares(%0#3) : (tensor<256x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %30 = nc.add %28, %29 : tensor<f32>  // models/Optimizers.cpp:46
    %31 = call @sum_of_squares.1(%0#4) : (tensor<128x256xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %32 = nc.add %30, %31 : tensor<f32>  // models/Optimizers.cpp:46
    %33 = call @sum_of_squares.2(%0#5) : (tensor<128x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %34 = nc.add %32, %33 : tensor<f32>  // models/Optimizers.cpp:46
    %35 = call @sum_of_squares.2(%0#6) : (tensor<128x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %36 = nc.add %34, %35 : tensor<f32>  // models/Optimizers.cpp:46
    %37 = call @sum_of_squares.2(%0#7) : (tensor<128x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %38 = nc.add %36, %37 : tensor<f32>  // models/Optimizers.cpp:46
    %39 = call @sum_of_squares.2(%0#8) : (tensor<128x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %40 = nc.add %38, %39 : tensor<f32>  // models/Optimizers.cpp:46
    %41 = call @sum_of_squares.3(%0#9) : (tensor<128x512xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %42 = nc.add %40, %41 : tensor<f32>  // models/Optimizers.cpp:46
    %43 = call @sum_of_squares.4(%0#10) : (tensor<512x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %44 = nc.add %42, %43 : tensor<f32>  // models/Optimizers.cpp:46
    %45 = call @sum_of_squares.5(%0#11) : (tensor<f32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %46 = nc.add %44, %45 : tensor<f32>  // models/Optimizers.cpp:46
    %47 = call @sum_of_squares.5(%0#12) : (tensor<f32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %48 = nc.add %46, %47 : tensor<f32>  // models/Optimizers.cpp:46
    %49 = call @sum_of_squares.6(%0#13) : (tensor<128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %50 = nc.add %48, %49 : tensor<f32>  // models/Optimizers.cpp:46
    %51 = call @sum_of_squares.6(%0#14) : (tensor<128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %52 = nc.add %50, %51 : tensor<f32>  // models/Optimizers.cpp:46
    %53 = call @sum_of_squares.2(%0#15) : (tensor<128x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %54 = nc.add %52, %53 : tensor<f32>  // models/Optimizers.cpp:46
    %55 = call @sum_of_squares.2(%0#16) : (tensor<128x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %56 = nc.add %54, %55 : tensor<f32>  // models/Optimizers.cpp:46
    %57 = call @sum_of_squares.2(%0#17) : (tensor<128x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %58 = nc.add %56, %57 : tensor<f32>  // models/Optimizers.cpp:46
    %59 = call @sum_of_squares.2(%0#18) : (tensor<128x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %60 = nc.add %58, %59 : tensor<f32>  // models/Optimizers.cpp:46
    %61 = call @sum_of_squares.3(%0#19) : (tensor<128x512xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %62 = nc.add %60, %61 : tensor<f32>  // models/Optimizers.cpp:46
    %63 = call @sum_of_squares.4(%0#20) : (tensor<512x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %64 = nc.add %62, %63 : tensor<f32>  // models/Optimizers.cpp:46
    %65 = call @sum_of_squares.5(%0#21) : (tensor<f32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %66 = nc.add %64, %65 : tensor<f32>  // models/Optimizers.cpp:46
    %67 = call @sum_of_squares.5(%0#22) : (tensor<f32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %68 = nc.add %66, %67 : tensor<f32>  // models/Optimizers.cpp:46
    %69 = call @sum_of_squares.6(%0#23) : (tensor<128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %70 = nc.add %68, %69 : tensor<f32>  // models/Optimizers.cpp:46
    %71 = call @sum_of_squares.6(%0#24) : (tensor<128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %72 = nc.add %70, %71 : tensor<f32>  // models/Optimizers.cpp:46
    %73 = call @sum_of_squares.2(%0#25) : (tensor<128x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %74 = nc.add %72, %73 : tensor<f32>  // models/Optimizers.cpp:46
    %75 = call @sum_of_squares.2(%0#26) : (tensor<128x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %76 = nc.add %74, %75 : tensor<f32>  // models/Optimizers.cpp:46
    %77 = call @sum_of_squares.2(%0#27) : (tensor<128x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %78 = nc.add %76, %77 : tensor<f32>  // models/Optimizers.cpp:46
    %79 = call @sum_of_squares.2(%0#28) : (tensor<128x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %80 = nc.add %78, %79 : tensor<f32>  // models/Optimizers.cpp:46
    %81 = call @sum_of_squares.3(%0#29) : (tensor<128x512xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %82 = nc.add %80, %81 : tensor<f32>  // models/Optimizers.cpp:46
    %83 = call @sum_of_squares.4(%0#30) : (tensor<512x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %84 = nc.add %82, %83 : tensor<f32>  // models/Optimizers.cpp:46
    %85 = call @sum_of_squares.5(%0#31) : (tensor<f32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %86 = nc.add %84, %85 : tensor<f32>  // models/Optimizers.cpp:46
    %87 = call @sum_of_squares.5(%0#32) : (tensor<f32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %88 = nc.add %86, %87 : tensor<f32>  // models/Optimizers.cpp:46
    %89 = call @sum_of_squares.6(%0#33) : (tensor<128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %90 = nc.add %88, %89 : tensor<f32>  // models/Optimizers.cpp:46
    %91 = call @sum_of_squares.6(%0#34) : (tensor<128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %92 = nc.add %90, %91 : tensor<f32>  // models/Optimizers.cpp:46
    %93 = call @sum_of_squares.2(%0#35) : (tensor<128x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %94 = nc.add %92, %93 : tensor<f32>  // models/Optimizers.cpp:46
    %95 = call @sum_of_squares.2(%0#36) : (tensor<128x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %96 = nc.add %94, %95 : tensor<f32>  // models/Optimizers.cpp:46
    %97 = call @sum_of_squares.2(%0#37) : (tensor<128x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %98 = nc.add %96, %97 : tensor<f32>  // models/Optimizers.cpp:46
    %99 = call @sum_of_squares.2(%0#38) : (tensor<128x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %100 = nc.add %98, %99 : tensor<f32>  // models/Optimizers.cpp:46
    %101 = call @sum_of_squares.3(%0#39) : (tensor<128x512xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %102 = nc.add %100, %101 : tensor<f32>  // models/Optimizers.cpp:46
    %103 = call @sum_of_squares.4(%0#40) : (tensor<512x128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %104 = nc.add %102, %103 : tensor<f32>  // models/Optimizers.cpp:46
    %105 = call @sum_of_squares.5(%0#41) : (tensor<f32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %106 = nc.add %104, %105 : tensor<f32>  // models/Optimizers.cpp:46
    %107 = call @sum_of_squares.5(%0#42) : (tensor<f32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %108 = nc.add %106, %107 : tensor<f32>  // models/Optimizers.cpp:46
    %109 = call @sum_of_squares.6(%0#43) : (tensor<128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %110 = nc.add %108, %109 : tensor<f32>  // models/Optimizers.cpp:46
    %111 = call @sum_of_squares.6(%0#44) : (tensor<128xf32>) -> tensor<f32>  // models/Optimizers.cpp:45
    %112 = nc.add %110, %111 : tensor<f32>  // models/Optimizers.cpp:46
    %113 = nc.sqrt %112 : tensor<f32>  // models/Optimizers.cpp:48
    %114 = nc.max %113, %grad_clip_norm : tensor<f32>  // models/Optimizers.cpp:55
    %115 = nc.div %grad_clip_norm, %114 : tensor<f32>  // models/Optimizers.cpp:55
    %116:2 = call @muon(%embed.embed.embedding, %0#2, %first.embed.embed.embedding, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<256x128xf32>, tensor<256x128xf32>, tensor<256x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<256x128xf32>, tensor<256x128xf32>)  // models/NanochatJax.cpp:259
    %117:2 = call @muon(%value_embed.table, %0#3, %first.value_embed.table, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<256x128xf32>, tensor<256x128xf32>, tensor<256x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<256x128xf32>, tensor<256x128xf32>)  // models/NanochatJax.cpp:259
    %118:2 = call @muon.1(%lm_head.kernel, %0#4, %first.lm_head.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x256xf32>, tensor<128x256xf32>, tensor<128x256xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x256xf32>, tensor<128x256xf32>)  // models/NanochatJax.cpp:259
    %119:2 = call @muon.2(%layers.0.attention.q_proj.kernel, %0#5, %first.layers.0.attention.q_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x128xf32>, tensor<128x128xf32>)  // models/NanochatJax.cpp:259
    %120:2 = call @muon.2(%layers.0.attention.k_proj.kernel, %0#6, %first.layers.0.attention.k_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x128xf32>, tensor<128x128xf32>)  // models/NanochatJax.cpp:259
    %121:2 = call @muon.2(%layers.0.attention.v_proj.kernel, %0#7, %first.layers.0.attention.v_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x128xf32>, tensor<128x128xf32>)  // models/NanochatJax.cpp:259
    %122:2 = call @muon.2(%layers.0.attention.out_proj.kernel, %0#8, %first.layers.0.attention.out_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x128xf32>, tensor<128x128xf32>)  // models/NanochatJax.cpp:259
    %123:2 = call @muon.3(%layers.0.ffn.gate_proj.kernel, %0#9, %first.layers.0.ffn.gate_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x512xf32>, tensor<128x512xf32>, tensor<128x512xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x512xf32>, tensor<128x512xf32>)  // models/NanochatJax.cpp:259
    %124:2 = call @muon.4(%layers.0.ffn.down_proj.kernel, %0#10, %first.layers.0.ffn.down_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<512x128xf32>, tensor<512x128xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<512x128xf32>, tensor<512x128xf32>)  // models/NanochatJax.cpp:259
    %125:2 = call @muon.5(%layers.0.alpha_attn, %0#11, %first.layers.0.alpha_attn, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)  // models/NanochatJax.cpp:259
    %126:2 = call @muon.5(%layers.0.alpha_ffn, %0#12, %first.layers.0.alpha_ffn, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)  // models/NanochatJax.cpp:259
    %127:2 = call @muon.6(%layers.0.smear.raw_alpha, %0#13, %first.layers.0.smear.raw_alpha, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128xf32>, tensor<128xf32>, tensor<128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128xf32>, tensor<128xf32>)  // models/NanochatJax.cpp:259
    %128:2 = call @muon.6(%layers.0.backout.raw_beta, %0#14, %first.layers.0.backout.raw_beta, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128xf32>, tensor<128xf32>, tensor<128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128xf32>, tensor<128xf32>)  // models/NanochatJax.cpp:259
    %129:2 = call @muon.2(%layers.1.attention.q_proj.kernel, %0#15, %first.layers.1.attention.q_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x128xf32>, tensor<128x128xf32>)  // models/NanochatJax.cpp:259
    %130:2 = call @muon.2(%layers.1.attention.k_proj.kernel, %0#16, %first.layers.1.attention.k_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x128xf32>, tensor<128x128xf32>)  // models/NanochatJax.cpp:259
    %131:2 = call @muon.2(%layers.1.attention.v_proj.kernel, %0#17, %first.layers.1.attention.v_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x128xf32>, tensor<128x128xf32>)  // models/NanochatJax.cpp:259
    %132:2 = call @muon.2(%layers.1.attention.out_proj.kernel, %0#18, %first.layers.1.attention.out_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x128xf32>, tensor<128x128xf32>)  // models/NanochatJax.cpp:259
    %133:2 = call @muon.3(%layers.1.ffn.gate_proj.kernel, %0#19, %first.layers.1.ffn.gate_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x512xf32>, tensor<128x512xf32>, tensor<128x512xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x512xf32>, tensor<128x512xf32>)  // models/NanochatJax.cpp:259
    %134:2 = call @muon.4(%layers.1.ffn.down_proj.kernel, %0#20, %first.layers.1.ffn.down_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<512x128xf32>, tensor<512x128xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<512x128xf32>, tensor<512x128xf32>)  // models/NanochatJax.cpp:259
    %135:2 = call @muon.5(%layers.1.alpha_attn, %0#21, %first.layers.1.alpha_attn, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)  // models/NanochatJax.cpp:259
    %136:2 = call @muon.5(%layers.1.alpha_ffn, %0#22, %first.layers.1.alpha_ffn, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)  // models/NanochatJax.cpp:259
    %137:2 = call @muon.6(%layers.1.smear.raw_alpha, %0#23, %first.layers.1.smear.raw_alpha, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128xf32>, tensor<128xf32>, tensor<128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128xf32>, tensor<128xf32>)  // models/NanochatJax.cpp:259
    %138:2 = call @muon.6(%layers.1.backout.raw_beta, %0#24, %first.layers.1.backout.raw_beta, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128xf32>, tensor<128xf32>, tensor<128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128xf32>, tensor<128xf32>)  // models/NanochatJax.cpp:259
    %139:2 = call @muon.2(%layers.2.attention.q_proj.kernel, %0#25, %first.layers.2.attention.q_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x128xf32>, tensor<128x128xf32>)  // models/NanochatJax.cpp:259
    %140:2 = call @muon.2(%layers.2.attention.k_proj.kernel, %0#26, %first.layers.2.attention.k_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x128xf32>, tensor<128x128xf32>)  // models/NanochatJax.cpp:259
    %141:2 = call @muon.2(%layers.2.attention.v_proj.kernel, %0#27, %first.layers.2.attention.v_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x128xf32>, tensor<128x128xf32>)  // models/NanochatJax.cpp:259
    %142:2 = call @muon.2(%layers.2.attention.out_proj.kernel, %0#28, %first.layers.2.attention.out_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x128xf32>, tensor<128x128xf32>)  // models/NanochatJax.cpp:259
    %143:2 = call @muon.3(%layers.2.ffn.gate_proj.kernel, %0#29, %first.layers.2.ffn.gate_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x512xf32>, tensor<128x512xf32>, tensor<128x512xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x512xf32>, tensor<128x512xf32>)  // models/NanochatJax.cpp:259
    %144:2 = call @muon.4(%layers.2.ffn.down_proj.kernel, %0#30, %first.layers.2.ffn.down_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<512x128xf32>, tensor<512x128xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<512x128xf32>, tensor<512x128xf32>)  // models/NanochatJax.cpp:259
    %145:2 = call @muon.5(%layers.2.alpha_attn, %0#31, %first.layers.2.alpha_attn, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)  // models/NanochatJax.cpp:259
    %146:2 = call @muon.5(%layers.2.alpha_ffn, %0#32, %first.layers.2.alpha_ffn, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)  // models/NanochatJax.cpp:259
    %147:2 = call @muon.6(%layers.2.smear.raw_alpha, %0#33, %first.layers.2.smear.raw_alpha, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128xf32>, tensor<128xf32>, tensor<128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128xf32>, tensor<128xf32>)  // models/NanochatJax.cpp:259
    %148:2 = call @muon.6(%layers.2.backout.raw_beta, %0#34, %first.layers.2.backout.raw_beta, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128xf32>, tensor<128xf32>, tensor<128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128xf32>, tensor<128xf32>)  // models/NanochatJax.cpp:259
    %149:2 = call @muon.2(%layers.3.attention.q_proj.kernel, %0#35, %first.layers.3.attention.q_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x128xf32>, tensor<128x128xf32>)  // models/NanochatJax.cpp:259
    %150:2 = call @muon.2(%layers.3.attention.k_proj.kernel, %0#36, %first.layers.3.attention.k_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x128xf32>, tensor<128x128xf32>)  // models/NanochatJax.cpp:259
    %151:2 = call @muon.2(%layers.3.attention.v_proj.kernel, %0#37, %first.layers.3.attention.v_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x128xf32>, tensor<128x128xf32>)  // models/NanochatJax.cpp:259
    %152:2 = call @muon.2(%layers.3.attention.out_proj.kernel, %0#38, %first.layers.3.attention.out_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x128xf32>, tensor<128x128xf32>)  // models/NanochatJax.cpp:259
    %153:2 = call @muon.3(%layers.3.ffn.gate_proj.kernel, %0#39, %first.layers.3.ffn.gate_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128x512xf32>, tensor<128x512xf32>, tensor<128x512xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128x512xf32>, tensor<128x512xf32>)  // models/NanochatJax.cpp:259
    %154:2 = call @muon.4(%layers.3.ffn.down_proj.kernel, %0#40, %first.layers.3.ffn.down_proj.kernel, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<512x128xf32>, tensor<512x128xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<512x128xf32>, tensor<512x128xf32>)  // models/NanochatJax.cpp:259
    %155:2 = call @muon.5(%layers.3.alpha_attn, %0#41, %first.layers.3.alpha_attn, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)  // models/NanochatJax.cpp:259
    %156:2 = call @muon.5(%layers.3.alpha_ffn, %0#42, %first.layers.3.alpha_ffn, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)  // models/NanochatJax.cpp:259
    %157:2 = call @muon.6(%layers.3.smear.raw_alpha, %0#43, %first.layers.3.smear.raw_alpha, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128xf32>, tensor<128xf32>, tensor<128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128xf32>, tensor<128xf32>)  // models/NanochatJax.cpp:259
    %158:2 = call @muon.6(%layers.3.backout.raw_beta, %0#44, %first.layers.3.backout.raw_beta, %27, %115, %muon_momentum, %muon_weight_decay) : (tensor<128xf32>, tensor<128xf32>, tensor<128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<128xf32>, tensor<128xf32>)  // models/NanochatJax.cpp:259
    %159 = nc.constant dense<1> : tensor<i32>  // models/Entries.cpp:99
    %160 = nc.add %step, %159 : tensor<i32>  // models/Entries.cpp:99
    return %0#0, %116#0, %116#1, %117#0, %117#1, %118#0, %118#1, %119#0, %119#1, %120#0, %120#1, %121#0, %121#1, %122#0, %122#1, %123#0, %123#1, %124#0, %124#1, %125#0, %125#1, %126#0, %126#1, %127#0, %127#1, %128#0, %128#1, %129#0, %129#1, %130#0, %130#1, %131#0, %131#1, %132#0, %132#1, %133#0, %133#1, %134#0, %134#1, %135#0, %135#1, %136#0, %136#1, %137#0, %137#1, %138#0, %138#1, %139#0, %139#1, %140#0, %140#1, %141#0, %141#1, %142#0, %142#1, %143#0, %143#1, %144#0, %144#1, %145#0, %145#1, %146#0, %146#1, %147#0, %147#1, %148#0, %148#1, %149#0, %149#1, %150#0, %150#1, %151#0, %151#1, %152#0, %152#1, %153#0, %153#1, %154#0, %154#1, %155#0, %155#1, %156#0, %156#1, %157#0, %157#1, %158#0, %158#1, %160, %27, %113 : tensor<f32>, tensor<256x128xf32>, tensor<256x128xf32>, tensor<256x128xf32>, tensor<256x128xf32>, tensor<128x256xf32>, tensor<128x256xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128xf32>, tensor<128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x128xf32>, tensor<128x512xf32>, tensor<128x512xf32>, tensor<512x128xf32>, tensor<512x128xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<128xf32>, tensor<128xf32>, tensor<128xf32>, tensor<128xf32>, tensor<i32>, tensor<f32>, tensor<f32>
  }
}

# Full data sets and the authors' recipes, in an estimated 40 CPU hours.
compare_with_reference: true

corruption:
  data: {name: mnist, validation: 0, scaling: zscore}
  model: {hidden: [800, 800], activation: tanh, init: wide_glorot}
  recipe:
    epochs: 30  # of their 1,990; the steps shrink in proportion
    batch: 100
    optimiser: sgd
    learning_rate: 0.1
    schedule: steps
    steps: [[800, 1], [600, 0.5], [400, 0.1], [100, 0.05], [50, 0.01], [20, 0.005], [20, 0.001]]
    rate_in_buffer: true
    bias_rate: 2
  kinds: [none, input_only, dropout, salt_pepper, random, gaussian]
  rates: [0.5]
  input_rate: 0.2
  test_input: clean
  block_gradient: true
  seeds: 5
  passes: 200
  monitor: 10000
  ladder:
    - {epochs: 10, seeds: 2}
    - {epochs: 1990, seeds: 1, kinds: [input_only, dropout, salt_pepper, random, gaussian]}  # 3.6 CPU hours each
  experiments:
    [switch_none, switch_init, switch_scaling, switch_optimiser, switch_gradient, modern, rates, activations,
     pretraining, baselines, hinton, hinton_baseline]
  variants:
    # Each replaces one choice of the authors'. They take the main length, as dropout gains nothing in 10 epochs.
    switch_none: {}
    switch_init: {<<: &switch {kinds: [none, dropout], seeds: 1}, model: {init: torch}}
    switch_scaling: {<<: *switch, data: {scaling: centred}}
    switch_optimiser:
      <<: *switch
      recipe: &adamw
        {batch: 256, optimiser: adamw, learning_rate: 3e-3, schedule: one_cycle, steps: [], weight_decay: 0.05,
         rate_in_buffer: false, bias_rate: 1}
    switch_gradient: {kinds: [none, gaussian], seeds: 3, block_gradient: false}
    modern:
      seeds: 3
      kinds: [none, dropout, salt_pepper, gaussian]
      model: {init: torch}
      data: {scaling: centred}
      recipe: *adamw
      block_gradient: false
    rates: {kinds: [none, dropout, salt_pepper, random, gaussian], rates: [0, 0.25, 0.5, 0.75], seeds: 3}
    activations: {kinds: [dropout, salt_pepper, random], activations: [tanh, sigmoid, relu], seeds: 3}
    pretraining:
      kinds: [input_only, dropout, salt_pepper, random, gaussian]
      pretraining: [none, rbm]
      pretraining_recipe: {epochs: 50}
      seeds: 3
    baselines: {kinds: [dropout, mixed, dropconnect], seeds: 3}
    hinton: &hinton
      seeds: 3
      passes: 50
      kinds: [dropout]
      data: {scaling: unit}
      model: {hidden: [256, 256], activation: sigmoid, init: small_normal}
      recipe: &rising
        {epochs: 12, learning_rate: 10, schedule: exponential, decay: 0.85, steps: [], momentum: 0.5,
         final_momentum: 0.99, momentum_epochs: 4, dampen: true, bias_rate: 1, max_squared_norm: 15}
    # Without dropout, rate 10 stays at chance. Of 10, 3 and 1, the second had the lowest validation error.
    hinton_baseline: {<<: *hinton, kinds: [none], recipe: {<<: *rising, learning_rate: 3}}
    # The authors planned these two but gave no recipe. List them under `experiments` to add them.
    conv_mnist: &convolutional
      kinds: [dropout, salt_pepper]
      rates: [0.25]
      input_rate: 0
      data: {scaling: centred}
      model: {architecture: convnet, channels: [16, 32], hidden: [150], activation: relu, batch_norm: true, init: torch}
      recipe: {<<: *adamw, epochs: 7, batch: 128, learning_rate: 6e-3, shift: 2}
      seeds: 2
      passes: 30
    conv_cifar:
      <<: *convolutional
      kinds: [none, dropout, salt_pepper]
      data: {name: cifar10, validation: 0.04}
      recipe: {<<: *adamw, epochs: 4, batch: 128, learning_rate: 6e-3, shift: 2, flip: true}

coadaptation:
  data: {name: mnist, validation: 0.08333, scaling: unit}
  model: {activation: relu}
  recipe: {epochs: 60, batch: 100, optimiser: sgd, learning_rate: 0.05, momentum: 0}
  fit: 0.085  # just above the lowest loss that this weight decay reaches at 100 units, so the decay has taken effect
  widths: [10, 30, 100, 300]
  methods: [sgd, momentum, weight_decay, dropout]
  momentum: 0.9
  weight_decay: 1e-3
  dropout: 0.5
  tolerance: 1e-6
  seeds: 3
  claim_seeds: 50
  monitor: 10000
  resnet: {images: 200, images_per_job: 25, filters: 20}

# The batch, rate and decay are the author's. The network is the smallest of four candidates, and the only one that
# fits this scale's CPU hours: the others need over three times the arithmetic.
dropproject:
  data: {name: cifar10, validation: 0.1, scaling: zscore}
  model: {architecture: vgg, channels: [32, 64, 128], hidden: [512, 512], init: he}
  recipe: {epochs: 25, batch: 32, optimiser: sgd, learning_rate: 0.01, schedule: exponential, decay: 0.97}
  variants: [standard, dropout, dropproject, gaussian]
  rate: 0.5
  target_accuracy: 0.99
  seeds: 3
  monitor: 5000

label_noise:
  reproduce: [fashion5, fashion6, cifar]
  models: [fcnn, cnn]
  compare:
    [fashion5, fashion6, cifar, symmetric20, symmetric50, pair45, cifar10n_aggregate, cifar10n_random, cifar10n_worst]
  estimators: [top_k, percentile, dual_t, confident_learning, consensus, confident_share]
  networks:  # the authors' recipes, at full length
    fcnn:
      model: {architecture: pyramid}
      recipe: &sgd {epochs: 50, batch: 720, optimiser: sgd, learning_rate: 0.01, weight_decay: 1e-5}
      estimate_epoch: 10
      splits: 30
      methods: [forward_true, forward_estimated, backward_loss, reweighted, clean_labels]
      monitor: 3000
    cnn:
      model: {architecture: lenet, channels: [6, 10], hidden: [22]}
      recipe: {<<: *sgd, epochs: 200}
      estimate_epoch: 76
      splits: 10
      methods: [forward_true, forward_estimated]
      monitor: 3000
  problems:
    fashion5:
      data: &three {name: fashion_mnist, classes: [0, 1, 3], validation: 0.2, scaling: unit}
      transition: [[0.5, 0.2, 0.3], [0.3, 0.5, 0.2], [0.2, 0.3, 0.5]]
      seeds: 10
    fashion6:
      data: *three
      transition: [[0.4, 0.3, 0.3], [0.3, 0.4, 0.3], [0.3, 0.3, 0.4]]
      seeds: 10
      networks: {fcnn: {estimate_epoch: 9, corrected_epochs: 150}, cnn: {estimate_epoch: 61}}
    cifar:
      data: {<<: *three, name: cifar10}
      transition: [[0.42, 0.34, 0.28], [0.33, 0.39, 0.3], [0.25, 0.27, 0.42]]  # ours; theirs is unknown
      seeds: 3
      networks:
        fcnn:
          model: {architecture: mlp, hidden: [305, 305, 30, 30]}
          <<: &on_cifar
            {recipe: {<<: *sgd, epochs: 100, batch: 500}, estimate_epoch: 31, splits: 10, pooled_splits: 10,
             methods: [forward_estimated]}
          corrected_epochs: 200
        cnn: {<<: *on_cifar, model: {hidden: [27]}, corrected_epochs: 350}
    symmetric20: {data: {name: fashion_mnist}, transition: symmetric 0.2, seeds: 3}
    symmetric50: {data: {name: fashion_mnist}, transition: symmetric 0.5, seeds: 3}
    pair45: {data: {name: fashion_mnist}, transition: pair 0.45, seeds: 3}
    cifar10n_aggregate: &people
      data: {name: cifar10, train: 10000, test: 2000}
      transition: cifar10n aggre_label
      backbone: {weights: timm/vit_small_patch14_dinov2.lvd142m, side: 112}
    cifar10n_random: {<<: *people, transition: cifar10n random_label1}
    cifar10n_worst: {<<: *people, transition: cifar10n worse_label}
  noise_map:
    data:
      mnist: {name: mnist, train: 4000}
      waveform: {name: "noisework.data.datasets.waveform:waveform", train: 4000}
    problems: [mnist, waveform]
    noise_types: [symmetric, pair, one_class]
    rates: [0.2, 0.4, 0.6]
    seeds: 5

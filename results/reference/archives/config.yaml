# The part of `standard` that the reference has run. ResNet-50 also needs a directory of images.
scale: standard
coadaptation: {resnet: {name: ImageNet}}
corruption:
  ladder: []
  experiments: [switch_none, switch_init, switch_scaling, switch_optimiser, switch_gradient, modern, rates,
    activations, hinton, hinton_baseline]
  variants:
    rates: {rates: [0.25, 0.5, 0.75]}
    activations: {activations: [tanh, relu]}
label_noise:
  networks: {cnn: {splits: 2, methods: [forward_true]}}
  problems: {cifar: {networks: {fcnn: {splits: 0}, cnn: {splits: 4}}}}

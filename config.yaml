# Every key is described in docs/configuration.md.
scale: quick  # smoke, quick, standard or paper: the files in workflow/scales
studies: [corruption, coadaptation, dropproject, label_noise]
seed: 0
device: auto  # auto, cpu or cuda
data_dirs: [data, /usr/share/datasets]  # searched before any download

# Any setting of the scale can be changed here, for example:
#
# corruption:
#   seeds: 5
#   recipe: {learning_rate: 1e-3}

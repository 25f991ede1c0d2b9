# All that builds, runs and tests Lockstep on CPUs. jobs/setup.sh installs it. For GPUs it makes a second one:
# with LibTorch's CUDA build and the lines marked below, and without the sections from Python on.
name: lockstep
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Libraries
  - libtorch=2.10.0=cpu_mkl*
  - onednn=3.13.*=omp*
  - openmpi=5.0
  - hdf5=1.14.*=nompi*
  - libboost-devel=1.91
  - fmt=12.1
  - yaml-cpp=0.8
  - nlohmann_json=3.12
  - libjpeg-turbo=3.2
  - libpng=1.6
  - libtiff=4.7
  - zlib=1.3
  - xxhash=0.8
  - libhwy=1.4
  - pugixml=1.15
  - libutf8proc=2.11
  - libparquet=24.0.*=*_cpu
  # With CUDA: cuda-version=CUDA_VERSION
  # With CUDA: nccl=2
  # With CUDA: cuda-libraries-dev
  # With CUDA: cuda-nvtx-dev
  # With CUDA: cuda-nvcc
  # With CUDA: gxx_linux-64=14
  # Building
  - clangxx=22.1
  # The standard library of the GCC that CUDA needs, so that builds for CPUs and for GPUs compile the same code
  - libgcc-devel_linux-64=14
  - libstdcxx-devel_linux-64=14
  - lld=22.1
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - doctest=2.5
  - rapidcheck=2023.4
  # With CUDA: clang-tools=22.1
  # Python, for tests and baselines; the trainer itself needs none
  - python=3.12
  - pytorch=2.10.0=cpu_mkl*
  - torchvision=0.25.*=cpu*
  - timm=1.0
  - h5py=3.16
  - scipy=1.18
  - pyarrow-core=24.0
  - nibabel=5.4
  - xarray=2026
  - netcdf4=1.7
  - tifffile=2026
  - imagecodecs=2026
  - safetensors=0.8
  - tensorboard=2.20
  - pyyaml=6.0
  - pytest=9.1
  - pytest-xdist=3
  - gperftools=2.18
  # Linters
  - clang-tools=22.1
  - shellcheck=0.11
  - ruff=0.16
  - mypy=1.20
  - types-pyyaml=6.0

# The cores that neonsmith tunes for, under their compiler names. `part` is "CPU part" in /proc/cpuinfo.
# The fields of `tuning` are those of neonsmith.target.Tuning. Caches are sized as on the commonest boards,
# and the costs of misses are estimates of those boards' bandwidth.

cortex-a53:
  architecture: aarch64
  part: 0xd03
  features: [neon, fma]
  tuning: &a53
    in_order: true
    issue_width: 2
    vector_pipes: 1
    fma_rate: 1
    widening_rate: 1
    load_cycles: 2
    l1_kib: 32
    l2_kib: 512
    l1_miss_cycles: 8
    l2_miss_cycles: 40

cortex-a35:
  architecture: aarch64
  part: 0xd04
  features: [neon, fma]
  tuning: &a35 {<<: *a53, issue_width: 1, fma_rate: 0.5, widening_rate: 0.5, l2_kib: 256}

cortex-a55:
  architecture: aarch64
  part: 0xd05
  features: [neon, fma, fp16, dotprod]
  tuning: {<<: *a53, l1_miss_cycles: 6, l2_miss_cycles: 30}

cortex-a72:
  architecture: aarch64
  part: 0xd08
  features: [neon, fma]
  tuning: &a72
    in_order: false
    issue_width: 3
    vector_pipes: 2
    fma_rate: 1
    widening_rate: 1
    load_cycles: 1
    l1_kib: 32
    l2_kib: 1024
    l1_miss_cycles: 3
    l2_miss_cycles: 22

cortex-a57:
  architecture: aarch64
  part: 0xd07
  features: [neon, fma]
  tuning: {<<: *a72, l2_kib: 2048}

cortex-a73:
  architecture: aarch64
  part: 0xd09
  features: [neon, fma]
  tuning: {<<: *a72, issue_width: 2}

cortex-a76:
  architecture: aarch64
  part: 0xd0b
  features: [neon, fma, fp16, dotprod]
  tuning: &a76
    in_order: false
    issue_width: 4
    vector_pipes: 2
    fma_rate: 2
    widening_rate: 1
    load_cycles: 0.5
    l1_kib: 64
    l2_kib: 2048
    l1_miss_cycles: 2
    l2_miss_cycles: 12

cortex-a78:
  architecture: aarch64
  part: 0xd41
  features: [neon, fma, fp16, dotprod]
  tuning: {<<: *a76, load_cycles: 0.34}

neoverse-n1:
  architecture: aarch64
  part: 0xd0c
  features: [neon, fma, fp16, dotprod]
  tuning: {<<: *a76, l2_kib: 1024}

neoverse-v1:
  architecture: aarch64
  part: 0xd40
  features: [neon, fma, fp16, dotprod, i8mm]
  tuning: {<<: *a76, issue_width: 8, vector_pipes: 4, fma_rate: 4, widening_rate: 2, load_cycles: 0.34, l2_kib: 1024}

cortex-a7:
  architecture: armv7
  part: 0xc07
  features: [neon, fma]
  tuning: &a7 {<<: *a35, fma_rate: 0.25}

cortex-a9:
  architecture: armv7
  part: 0xc09
  features: [neon]
  tuning: {<<: *a35, l2_kib: 512}

# A core that is not listed gets its architecture's entry, with the features that its board reports.
generic-aarch64: {architecture: aarch64, features: [neon, fma], tuning: *a72}
generic-armv7: {architecture: armv7, features: [neon], tuning: *a7}
generic-armv6: {architecture: armv6, features: [], tuning: *a7}
generic-x86-64: {architecture: x86_64, features: [], tuning: *a76}

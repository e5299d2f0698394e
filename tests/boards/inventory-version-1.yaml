version: 1
boards:
  pi4:
    address: pi@raspberrypi.local
  rock:
    address: root@10.0.0.7:2222
    tags: [lab, camera]
    jump: me@gateway.example.org
    identity: keys/rock
    ssh_config: ssh_config
    threads: 2
    timeout: 30
    folder: /data
    cache_mib: 64
    deploy_folder: /data/models

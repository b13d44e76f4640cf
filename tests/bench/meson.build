executable('mqtt_load', 'mqtt_load.c', dependencies: api)
executable('names', 'names.c', dependencies: host_systopics)
executable('store_append', 'store_append.c', dependencies: host_store)

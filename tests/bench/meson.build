executable('store_append', 'store_append.c', dependencies: host_store)

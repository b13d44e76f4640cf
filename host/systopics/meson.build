host_systopics = host_base

build/libsilu.so: silu.c
	mkdir -p build
	$(CC) -O2 -fPIC -shared $< -o $@ -lm

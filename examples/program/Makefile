app: app.cu
	nvcc -O3 -arch=native -o $@ $<

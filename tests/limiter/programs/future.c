/* A driver with a form of cuMemAlloc that the limiter does not know. */
int cuMemAlloc_v2(void)
{
    return 2;
}

int cuMemAlloc_v9(void)
{
    return 9;
}

int cuGetProcAddress(const char *name, void **function)
{
    *function = cuMemAlloc_v9;
    return !name;
}

export function keepMemoryLow(): void {}

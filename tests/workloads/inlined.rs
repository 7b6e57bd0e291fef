//! inlined-rust SIZE: allocates a block of that size from under inlined functions and closures.

#[inline(always)]
fn reserve(size: usize) -> Vec<u8> {
    Vec::with_capacity(size)
}

#[inline(never)]
fn fill(sizes: &[usize]) -> usize {
    sizes.iter().map(|size| reserve(*size).leak().as_ptr() as usize).sum()
}

fn main() {
    let sizes: Vec<usize> = std::env::args().skip(1).map(|word| word.parse().unwrap()).collect();

    println!("sum={}", fill(&sizes));
}

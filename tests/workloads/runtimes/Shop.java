// A service with one kind of behaviour for each argument. It prints "ready", and ends when its input does.
import java.lang.reflect.Method;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.locks.*;
import java.util.function.IntUnaryOperator;
import java.util.stream.Collectors;

public class Shop {
    static final Object prices = new Object();
    static final ReentrantLock stock = new ReentrantLock();
    static final ReentrantReadWriteLock catalog = new ReentrantReadWriteLock();
    static volatile long sink;
    static volatile boolean warm;

    static class Account {}

    static void nap(long ms) {
        try {
            Thread.sleep(ms);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    static Thread start(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    static void repeat(String name, long pauseMs, Runnable work) {
        start(name, () -> {
            for (;;) {
                work.run();
                if (pauseMs > 0) nap(pauseMs);
            }
        });
    }

    static void await(Thread.State state, Thread... threads) {
        for (Thread thread : threads)
            while (thread.getState() != state) nap(5);
    }

    // Threads that rest in frames of each kind.

    interface Step {
        int take(int depth);
    }

    static class Plain implements Step {
        public int take(int depth) { return inlined(depth) + 1; }
    }

    static class Other implements Step {
        public int take(int depth) { return depth; }
    }

    static Step step = new Plain();

    static int rest(int depth) {
        if (warm) nap(Long.MAX_VALUE);
        return depth;
    }

    static int inlined(int depth) {
        return depth > 0 ? descend(depth - 1) : rest(depth);
    }

    static int descend(int depth) {
        int below = step.take(depth);
        return below + depth;
    }

    public static void invoked() {
        rest(0);
    }

    static void reflect() {
        try {
            Method method = Shop.class.getMethod("invoked");
            method.invoke(null);
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(e);
        }
    }

    // With -Xbatch each method is compiled by the time that the loop ends. A second kind of Step undoes that.
    static void parked(boolean deoptimise) throws Exception {
        for (int i = 0; i < 20000; i++) sink += descend(i % 4);
        warm = true;
        await(Thread.State.TIMED_WAITING, start("rests-0", () -> descend(5)), start("rests-1", Shop::reflect),
              start("rests-2", () -> List.of(1, 2).stream().map(Shop::rest).collect(Collectors.toList())));
        if (deoptimise) Class.forName("Shop$Other").getDeclaredConstructor().newInstance();
    }

    // Short methods, calls through interfaces, intrinsics, allocation and exceptions.

    static final IntUnaryOperator[] discounts = {x -> x + 1, x -> x * 3, x -> x ^ 5, x -> x - 7};

    static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    static void settleOrders() {
        Map<String, List<Integer>> orders = new HashMap<>();
        int total = fibonacci(16);
        for (int i = 0; i < 3000; i++) total = discounts[i & 3].applyAsInt(total);
        for (int i = 0; i < 200; i++) orders.computeIfAbsent("customer" + i % 50, key -> new ArrayList<>()).add(total + i);
        byte[] text = new TreeMap<>(orders).toString().getBytes();
        java.util.zip.CRC32 check = new java.util.zip.CRC32();
        check.update(Arrays.copyOf(text, 4 * text.length));
        try {
            sink += Integer.parseInt("no number");
        } catch (NumberFormatException e) {
            sink += check.getValue() + System.nanoTime() + (long) Math.pow(total, 0.3);
        }
    }

    // Its loop has nearly all of the time, wherever it is inlined.
    static long[] findOrder(long wanted) {
        for (long[] order : kept)
            if (order[0] == wanted) return order;
        return null;
    }

    static void trackOrder() { sink += findOrder(-1) == null ? 1 : 2; }

    static void search() {
        for (int i = 0; i < 20; i++) kept.add(new long[1]);
        for (int i = 0; i < 50000; i++) trackOrder();
        for (int i = 0; i < 5000; i++) kept.add(new long[1]);
        repeat("busy", 0, Shop::trackOrder);
    }

    // Each wakes with most of its frames still in the heap.
    static void visit(int depth) {
        if (depth > 0) visit(depth - 1);
        for (int i = 0; depth == 0 && i < 20; i++) {
            settleOrders();
            nap(1);
        }
        sink++;
    }

    static void virtual() throws Exception {
        Runnable visits = () -> {
            for (;;) visit(12);
        };
        for (int i = 0; i < 8; i++) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, visits);
    }

    // Locks.

    static void reloadPrices() {
        synchronized (prices) { nap(40); }
    }

    static void größe_计算_𠮷() {
        synchronized (prices) { sink++; }
    }

    static void holding(Lock lock, Runnable work) {
        lock.lock();
        try {
            work.run();
        } finally {
            lock.unlock();
        }
    }

    static void countStock() { nap(40); }

    static void reserve(Lock lock) { holding(lock, () -> sink++); }

    static void contend(Runnable holder, Runnable waiter) {
        repeat("holder", 2, holder);
        for (int i = 0; i < 3; i++) repeat("waiter-" + i, 1, waiter);
    }

    static void transfer(Object from, Object to, Phaser both) {
        if (from instanceof Lock) {
            holding((Lock) from, () -> credit(to, both));
            return;
        }
        synchronized (from) { credit(to, both); }
    }

    static void credit(Object to, Phaser both) {
        both.arriveAndAwaitAdvance();
        if (to instanceof Lock) {
            reserve((Lock) to);
            return;
        }
        synchronized (to) { sink++; }
    }

    static void cross(Object first, Object second) {
        Phaser both = new Phaser(2);
        start("forward", () -> transfer(first, second, both));
        start("backward", () -> transfer(second, first, both));
        while (java.lang.management.ManagementFactory.getThreadMXBean().findDeadlockedThreads() == null) nap(5);
    }

    // A full collection has all of these to trace.
    static final List<long[]> kept = new LinkedList<>();

    static void tidyUp() { System.gc(); }

    static void idle() throws Exception {
        Object signal = new Object();
        for (ExecutorService pool : List.of(Executors.newFixedThreadPool(3), Executors.newCachedThreadPool(),
                                            Executors.newScheduledThreadPool(2), ForkJoinPool.commonPool()))
            for (int i = 0; i < 4; i++) pool.submit(() -> sink++).get();
        new Timer(true);
        await(Thread.State.WAITING, start("future", () -> new CompletableFuture<>().join()),
              start("permit", () -> new Semaphore(0).acquireUninterruptibly()),
              start("latch", new FutureTask<>(() -> { new CountDownLatch(1).await(); return 0; })),
              start("signal", new FutureTask<>(() -> { synchronized (signal) { signal.wait(); } return 0; })));
    }

    public static void main(String[] arguments) throws Exception {
        switch (arguments[0]) {
        case "parked": parked(false); break;
        case "deoptimised": parked(true); break;
        case "busy": repeat("busy", 0, Shop::settleOrders); break;
        case "search": search(); break;
        case "virtual": virtual(); break;
        case "monitor": contend(Shop::reloadPrices, Shop::größe_计算_𠮷); break;
        case "reentrant": contend(() -> holding(stock, Shop::countStock), () -> reserve(stock)); break;
        case "read-write":
            contend(() -> holding(catalog.writeLock(), Shop::countStock), () -> reserve(catalog.readLock()));
            break;
        case "crossed-monitors": cross(prices, new Account()); break;
        case "crossed-locks": cross(stock, new ReentrantLock()); break;
        case "crossed-both": cross(Shop.class, stock); break;
        case "pauses":
            for (int i = 0; i < 500000; i++) kept.add(new long[1]);
            repeat("tidy", 10, Shop::tidyUp);
            break;
        case "idle": idle(); break;
        default: throw new IllegalArgumentException(arguments[0]);
        }
        System.out.println("ready");
        while (System.in.read() >= 0) {}
        System.exit(0);
    }
}
